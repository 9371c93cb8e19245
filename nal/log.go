package nal

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"portals/nal/mem"
	"portals/nal/settings"
)

// StartLog gives h a log at the level of its Settings, and warns of misspelt settings.
// At the trace level it wraps the Sink, which is set, and the channels that follow,
// so no other level adds anything to a message's path.
func (h *Host) StartLog(w io.Writer, attributes ...any) {
	h.Log = slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: h.Settings.LogLevel, ReplaceAttr: nameTrace})).With(attributes...)
	for _, u := range h.Settings.Unknown {
		if u.Suggestion != "" {
			h.Log.Warn("ignoring an unknown setting", "name", u.Name, "did_you_mean", u.Suggestion)
		}
	}
	if h.tracing = h.Settings.LogLevel <= settings.LevelTrace; h.tracing {
		h.Sink = tracedSink{h.Sink, h}
	}
}

func nameTrace(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.LevelKey && a.Value.Any() == settings.LevelTrace {
		return slog.String(a.Key, "TRACE")
	}
	return a
}

// RequestNames are the names of the kinds of request.
var RequestNames = [...]string{KindPut: "put", KindGet: "get", KindAtomic: "atomic", KindFetch: "fetch-atomic", KindSwap: "swap"}

func (h *Host) trace(what string, peer Addr, request *Header, more ...any) {
	h.Log.Log(context.Background(), settings.LevelTrace, what, append([]any{
		"op", RequestNames[request.Kind], "peer", peer, "portal", request.Portal,
		"match_bits", fmt.Sprintf("%#x", request.MatchBits), "offset", request.Offset, "length", request.Length,
	}, more...)...)
}

// traced returns ch, wrapped if h is tracing.
func (h *Host) traced(ch Channel, peer Addr) Channel {
	if h.tracing {
		return tracedChannel{ch, h, peer}
	}
	return ch
}

type tracedChannel struct {
	Channel
	host *Host
	peer Addr
}

func (t tracedChannel) Write(h *Header, payload mem.Region) Outcome {
	outcome := t.Channel.Write(h, payload)
	if outcome == Written && h.Kind.IsRequest() {
		t.host.trace("sent", t.peer, h)
	}
	return outcome
}

type tracedSink struct {
	Sink
	host *Host
}

func (t tracedSink) Deliver(s *Session, h *Header, payload []byte) {
	defer t.received(s, *h, t.host.Stats)
	t.Sink.Deliver(s, h, payload)
}

func (t tracedSink) Parse(s *Session, h *Header, x *Transfer) Result {
	defer t.received(s, *h, t.host.Stats)
	return t.Sink.Parse(s, h, x)
}

// received logs a request, with the reason for a refusal that has been counted since before.
func (t tracedSink) received(s *Session, h Header, before Stats) {
	outcome := "matched"
	for reason := DropNoNI; reason <= DropFault; reason++ {
		if t.host.Stats[reason] != before[reason] {
			outcome = StatNames[reason]
		}
	}
	t.host.trace("received", s.Peer, &h, "outcome", outcome)
}
