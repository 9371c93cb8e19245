//go:build !amd64

package mem

const fastStrings, canBypass = false, false

func copyString(dst, src []byte) { copy(dst, src) }
func copyLines(dst, src []byte)  { copy(dst, src) }
func prefetch([]byte)            {}
