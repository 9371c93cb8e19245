//go:build !amd64

package mem

const fastStrings = false

func copyString(dst, src []byte) { copy(dst, src) }
func copyLines(dst, src []byte)  { copy(dst, src) }
func prefetch([]byte)            {}
