package main

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const metricsHelp = "serve Prometheus metrics at `[HOST:]PORT`, on loopback unless HOST is given"

// serveMetrics serves the reports of one process, or of all if that is zero.
func serveMetrics(address string, process int) (url string, stop func(), err error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(address))
	if err != nil {
		port = strings.TrimSpace(address)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", nil, fmt.Errorf("--metrics takes [HOST:]PORT, not %q", address)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return "", nil, fmt.Errorf("serving metrics: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(process))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends when closed
	return fmt.Sprintf("http://%v/metrics", listener.Addr()), func() { _ = server.Close() }, nil
}

// collector asks the processes at each scrape. Anybody on the host can scrape, so it
// gives only counts: no match bits, and no peer's address.
type collector int

// Describe implements prometheus.Collector. The metrics are not known beforehand.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (process collector) Collect(metrics chan<- prometheus.Metric) {
	answers, err := survey(int(process))
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
	for _, a := range answers {
		a.collect(metrics)
	}
}

func (a answer) collect(metrics chan<- prometheus.Metric) {
	emit := func(name, help string, value float64, more prometheus.Labels) {
		labels, kind := prometheus.Labels{"process": strconv.Itoa(a.Process), "address": a.Address}, prometheus.GaugeValue
		if maps.Copy(labels, more); strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		desc := prometheus.NewDesc("portals_"+name, help, nil, labels)
		m, err := prometheus.NewConstMetric(desc, kind, value)
		if err != nil {
			m = prometheus.NewInvalidMetric(desc, err)
		}
		metrics <- m
	}
	const upHelp = "Whether the process answered."
	if a.Error != "" {
		emit("up", upHelp, 0, nil)
		return
	}
	emit("up", upHelp, 1, nil)
	for name, value := range a.Stats {
		if reason, ok := strings.CutPrefix(name, "drop_"); ok {
			emit("drops_total", "Messages and datagrams dropped.", float64(value), prometheus.Labels{"reason": reason})
		} else {
			emit(name+"_total", "The statistic "+name+".", float64(value), nil)
		}
	}
	for name, value := range a.Router {
		emit("router_"+name, "The router's count of "+strings.TrimSuffix(name, "_total")+".", float64(value), nil)
	}
	for _, g := range a.Gateways {
		emit("gateway_state", "What is known of each gateway.", 1, prometheus.Labels{"gateway": g.Address, "state": g.State})
	}
	peers := map[string]float64{}
	var awaiting, queued, credit, entries, headers float64
	for _, p := range a.Peers {
		peers[p.NAL]++
		awaiting, queued, credit = awaiting+float64(p.Awaiting), queued+float64(p.QueuedBytes), credit+float64(p.CreditUsed)
	}
	for name, count := range peers {
		emit("peers", "Peers, by NAL.", count, prometheus.Labels{"nal": name})
	}
	for _, n := range a.NIs {
		for _, p := range n.Portals {
			entries, headers = entries+float64(p.Priority.Count+p.Overflow.Count), headers+float64(p.Unexpected.Count)
		}
	}
	emit("awaiting_response", "Requests that await a response.", awaiting, nil)
	emit("queued_bytes", "Bytes that wait for room to be sent.", queued, nil)
	emit("credit_used_bytes", "Bytes sent and not yet acknowledged.", credit, nil)
	emit("posted_entries", "Entries on priority and overflow lists.", entries, nil)
	emit("unexpected_headers", "Headers on unexpected lists.", headers, nil)
}
