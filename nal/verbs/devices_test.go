package verbs

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Mellanox/rdmamap"

	"portals/nal"
)

func fakeSysfs(t *testing.T) string {
	real := rdmamap.RdmaClassDir
	t.Cleanup(func() { rdmamap.RdmaClassDir = real })
	rdmamap.RdmaClassDir = t.TempDir()
	return rdmamap.RdmaClassDir
}

func TestWithoutADeviceItSaysSo(t *testing.T) {
	fakeSysfs(t)
	_, err := Open(&nal.Host{Iface: "lo"})
	if !errors.Is(err, nal.ErrUnavailable) || !strings.Contains(err.Error(), "no RDMA device") || Devices() != nil {
		t.Errorf("opening: %v; devices: %v", err, Devices())
	}
}

func TestAPortIsReadFromSysfs(t *testing.T) {
	class, device := fakeSysfs(t), t.TempDir()
	for file, text := range map[string]string{
		"state": "4: ACTIVE", "link_layer": "InfiniBand", "rate": "100 Gb/sec (4X EDR)",
		"counters/port_xmit_data": "7", "hw_counters/out_of_buffer": "9",
	} {
		path := filepath.Join(device, "ports/2", file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text+"\n"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(device, filepath.Join(class, "mlx5_0")); err != nil {
		t.Fatal(err)
	}
	d := Devices()[0]
	p := d.Ports[0]
	if d.Name != "mlx5_0" || p.Number != 2 || p.State != "ACTIVE" || p.LinkLayer != "InfiniBand" ||
		p.Rate != "100 Gb/sec (4X EDR)" || p.Counters["port_xmit_data"] != 7 || p.Counters["out_of_buffer"] != 9 {
		t.Errorf("the device is %+v", d)
	}
}

func TestAnOfferMustCoverTheMatchedBytes(t *testing.T) {
	offerOf := func(lengths ...uint64) (offer []byte) {
		for i, length := range lengths {
			offer = extent{uint64(i) << 32, length, uint32(i)}.append(offer)
		}
		return offer
	}
	if got := parseOffer(offerOf(10, 20, 30), 25); len(got) != 2 || got[1] != (extent{1 << 32, 15, 1}) {
		t.Errorf("the first 25 bytes are %v", got)
	}
	for _, offer := range [][]byte{nil, offerOf(10, 14), offerOf(0, 25), offerOf(25)[:extentSize-1]} {
		if got := parseOffer(offer, 25); got != nil {
			t.Errorf("%x gives %v", offer, got)
		}
	}
}
