/* The table of the engine's functions, which the compiler checks against the Go exports. */
#include "_cgo_export.h"

#define PTL_INITIALISER(result, name, parameters) .name = name,
const struct ptl_engine PTL_ENGINE_TABLE = {PTL_ENGINE_FUNCTIONS(PTL_INITIALISER)};
