package mem

import "golang.org/x/sys/cpu"

// zen5 is that core's family. Go's copy uses REP MOVSB by itself on Intel, and on earlier
// AMD cores the instruction is very slow at some alignments.
const zen5 = 0x1a

// zen is the family of the first of that line, which is above any of Intel's.
const zen = 0x17

// fastStrings says that copyString beats copy.
var fastStrings = family(signature()) >= zen5

// FetchesToWrite says that a long copy is known to read each line that it is about to overwrite.
var FetchesToWrite = family(signature()) >= zen && !fastStrings

// canBypass says that copyLines may be called.
var canBypass = cpu.X86.HasAVX

func family(signature uint32) uint32 { return signature>>8&0xf + signature>>20&0xff }

// signature returns EAX of CPUID's leaf 1.
func signature() uint32

// copyString is copy, for slices of one length that do not overlap. It writes whole lines
// without fetching them, which doubles the speed when a distant core holds them.
//
//go:noescape
func copyString(dst, src []byte)

// copyLines is copyString with stores that bypass the caches, and are fenced. dst is one
// or more whole lines.
//
//go:noescape
func copyLines(dst, src []byte)

// prefetch asks for the lines of b, which is not empty and need not be accessible.
//
//go:noescape
func prefetch(b []byte)
