/* linux.inode_file_map: the paths of the inodes that kernel events mention. */
#pragma once

#include "trace/source.h"

extern const struct source_type inode_source_type;
