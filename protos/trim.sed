# Takes out of protoc-c's descriptors what nothing reads. It costs size, and relocations at start-up.

# The C names of enum values, and of types.
s/^\(  { "[^"]*", \)"[^"]*"/\1NULL/
/DESCRIPTOR_MAGIC,$/ {
	n
	n
	n
	s/".*"/NULL/
}

# The index of enum values by name, and the count before it.
/^static const ProtobufCEnumValueIndex /,/^};/d
/__enum_values_by_number,$/ {
	n
	s/[0-9][0-9]*/0/
	n
	s/[a-z].*/NULL,/
}
