package mem

// Relax tells the core that this thread is spinning, so that its sibling runs faster.
func Relax()
