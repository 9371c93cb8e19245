//go:build !amd64

package mem

const fastStrings, canBypass = false, false

func copyString(dst, src []byte) { copy(dst, src) }
func copyLines(dst, src []byte)  { copy(dst, src) }
func prefetch([]byte)            {}

// FetchesToWrite says that a long copy is known to read each line that it is about to overwrite.
const FetchesToWrite = false
