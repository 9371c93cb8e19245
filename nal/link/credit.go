package link

// Credit returns how many bytes await the peer's acknowledgement, and how many may.
func (l *Link) Credit() (used, limit uint64) {
	if l.unacknowledged() {
		used = l.log.size()
	}
	return used, l.credit
}
