package atomics

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// The elements are random, so that no branch on them can be predicted.
func BenchmarkApply(b *testing.B) {
	const size, vectors = 16 << 10, 32
	random := make([]byte, (vectors+1)*size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for i := range random {
		random[i] = random[i]&0x9f | 0x20 // neither subnormal nor NaN
	}
	target := make([]byte, size)
	for _, t := range []Datatype{Int8, Int16, Int32, Int64, Float, Double, DoubleComplex} {
		for name, o := range map[string]Op{"sum": Sum, "max": Max, "lor": LOr, "bxor": BXor} {
			if !Valid(o, t) {
				continue
			}
			b.Run(fmt.Sprintf("%s/type%d", name, t), func(b *testing.B) {
				for n := 0; b.Loop(); n = (n + 1) % vectors {
					copy(target, random[(n+1)*size:])
					Apply(o, t, target, random[n*size:][:size], nil)
				}
			})
		}
	}
}
