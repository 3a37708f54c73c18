package fence

import (
	"net"
	"slices"
	"strconv"
	"testing"

	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
)

var isOn = Result{Outcome: OK, Power: PowerOn, Untouched: true}

func TestIPMILogins(t *testing.T) {
	t.Parallel()
	denied := Result{Outcome: Failed, Untouched: true, LoginFailed: true}
	for name, c := range map[string]struct {
		extra options
		want  Result
	}{
		"1.5":                  {options{"--lanplus": "0"}, isOn},
		"1.5 with md5":         {options{"--lanplus": "0", "--auth": "md5"}, isOn},
		"1.5 with another":     {options{"--lanplus": "0", "--auth": "password"}, Result{Outcome: Failed, Untouched: true}},
		"1.5, wrong password":  {options{"--lanplus": "0", "--password": "wrong", "--ipmitool-timeout": "1"}, denied},
		"1.5, unknown user":    {options{"--lanplus": "0", "--username": "nobody"}, denied},
		"2.0 without a cipher": {nil, isOn},
		"2.0, unknown user":    {options{"--username": "nobody"}, denied},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, "fence_builtin_ipmi")
			delete(g.params, "--cipher")
			g.params = with(g.params, c.extra)
			g.expect(Status, c.want)
		})
	}
}

func TestIPMISessionsAreClosed(t *testing.T) {
	t.Parallel()
	g := newRig(t, "fence_builtin_ipmi")
	for range 70 { // more than the simulator has sessions
		g.expect(Status, isOn)
	}
}

func TestIPMISurvivesDamagedReplies(t *testing.T) {
	t.Parallel()
	g := newRig(t, "fence_builtin_ipmi")
	relay, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = relay.Close() })
	port, _ := strconv.Atoi(g.params["--ipport"])
	controller := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}
	go func() {
		var client *net.UDPAddr
		for buf := make([]byte, 1024); ; {
			n, from, err := relay.ReadFromUDP(buf)
			if err != nil {
				return
			}
			if from.Port != port {
				client = from
				_, _ = relay.WriteToUDP(buf[:n], controller)
				continue
			}
			// Each encrypted reply is preceded by a copy whose length is no whole number of blocks.
			if n > 16 && buf[4] == 6 && buf[5]&0x80 != 0 {
				damaged := slices.Clone(buf[:n])
				damaged[14]--
				_, _ = relay.WriteToUDP(damaged, client)
			}
			_, _ = relay.WriteToUDP(buf[:n], client)
		}
	}()
	g.params["--ipport"] = strconv.Itoa(int(relay.LocalAddr().(*net.UDPAddr).AddrPort().Port()))
	g.expect(Off, Result{Outcome: OK})
	g.expectCommands(bmc.Off)
}
