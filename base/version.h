#pragma once

#define TRACETAP_VERSION "0.1.0"
