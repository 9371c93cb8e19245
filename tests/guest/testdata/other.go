// Command other is a second Go runtime for a host to load.
package main

import "C"

import "runtime"

var nowhere *int

// Recovers reports whether this runtime can still collect, and catch its own faults.
//
//export Recovers
func Recovers() (recovered C.int) {
	runtime.GC()
	defer func() {
		if recover() != nil {
			recovered = 1
		}
	}()
	return C.int(*nowhere)
}

func main() {}
