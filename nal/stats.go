package nal

// Stat names one of an interface's statistics.
type Stat int

// The statistics. Messages are requests; bytes are those matched.
const (
	MessagesSent Stat = iota
	BytesSent
	MessagesReceived
	BytesReceived
	BytesDirect
	BytesStreamed
	PeersLost
	PeersRefused
	Reconnects
	BytesResent
	PutsWithheld
	EventsOverwritten
	DropNoNI
	DropNoPortal
	DropPortalDisabled
	DropNoMatch
	DropNoHeaderSpace
	DropQueueFull
	DropPermission
	DropOperation
	DropFault
	DropUndeliverable
	DropDamaged
	DropReceiveCap
	DropReplayed
	DropWrongKey
	DropOversized
	DropNoReceiver
	StatCount
)

// StatNames are the statistics' public names.
var StatNames = [StatCount]string{
	MessagesSent:       "messages_sent",
	BytesSent:          "bytes_sent",
	MessagesReceived:   "messages_received",
	BytesReceived:      "bytes_received",
	BytesDirect:        "bytes_direct",
	BytesStreamed:      "bytes_streamed",
	PeersLost:          "peers_lost",
	PeersRefused:       "peers_refused",
	Reconnects:         "reconnects",
	BytesResent:        "bytes_resent",
	PutsWithheld:       "puts_withheld",
	EventsOverwritten:  "events_overwritten",
	DropNoNI:           "drop_no_ni",
	DropNoPortal:       "drop_no_portal",
	DropPortalDisabled: "drop_portal_disabled",
	DropNoMatch:        "drop_no_match",
	DropNoHeaderSpace:  "drop_no_header_space",
	DropQueueFull:      "drop_queue_full",
	DropPermission:     "drop_permission",
	DropOperation:      "drop_operation",
	DropFault:          "drop_fault",
	DropUndeliverable:  "drop_undeliverable",
	DropDamaged:        "drop_damaged",
	DropReceiveCap:     "drop_receive_cap",
	DropReplayed:       "drop_replayed",
	DropWrongKey:       "drop_wrong_key",
	DropOversized:      "drop_oversized",
	DropNoReceiver:     "drop_no_receiver",
}

// Stats holds a value for each Stat.
type Stats [StatCount]uint64
