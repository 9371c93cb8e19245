package mem

const (
	cacheLine = 64

	// minString is the length from which copyString pays: `portals-perf pingpong:4K
	// stream:4K` gain a tenth between near cores and more between far ones, and 1K nothing.
	minString = 2 << 10
	// minBypass is the least that is worth copyLines' fence.
	minBypass = 4 << 10
)

// copyBulk is copy for slices of one length, with the quickest instructions for a long one.
func copyBulk(dst, src []byte) {
	to, from, n := Of(dst).base, Of(src).base, uintptr(len(src))
	if len(src) >= minString && fastStrings && to-from >= n && from-to >= n {
		copyString(dst, src)
	} else {
		copy(dst, src)
	}
}

// StoreCold is Store for bytes that will have left the caches before anybody reads them.
// It neither fetches r nor evicts anything for it. src does not overlap r.
func (r Region) StoreCold(src []byte) bool {
	if r.vec != nil {
		return r.eachPiece(src, Region.StoreCold)
	}
	if r.size < minBypass || !canBypass {
		return r.Store(src)
	}
	dst, src := Segment{r.base, r.size}.Bytes(), src[:r.size]
	start := int(-r.base % cacheLine)
	end := start + (len(src)-start)&^(cacheLine-1)
	return Guard(func() {
		copy(dst[:start], src)
		copyLines(dst[start:end], src[start:end])
		copy(dst[end:], src[end:])
	})
}

// Prefetch draws r towards this core's cache. It never faults.
func (r Region) Prefetch() {
	for s := range r.Segments() {
		prefetch(s.Bytes())
	}
}

// LoadPastCaches is Load with StoreCold's stores. dst does not overlap r.
func (r Region) LoadPastCaches(dst []byte) bool {
	if r.vec != nil {
		return r.Load(dst)
	}
	return Of(dst[:r.size]).StoreCold(Segment{r.base, r.size}.Bytes())
}
