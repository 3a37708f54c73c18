package bmc

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/proc"
)

const lanConfig = `name "simulated"
set_working_mc 0x20
startlan 1
  addr %s %d
  priv_limit admin
  allowed_auths_user md5
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid %s
endlan
chassis_control "./chassis"
user 2 true %q %q admin 60 md5
`

const controllerConfig = `mc_setbmc 0x20
mc_add 0x20 1 no-device-sdrs 1 1 0 0x80 0 1
mc_enable 0x20
`

// ipmi_sim runs this for every chassis request. It relays the request to the
// Machine, so that both protocols share one log and one set of faults.
const chassisScript = `#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/%d || exit 1
echo "$*" >&3
read -r answer <&3 || exit 1
echo "$answer"
`

var chassisCommands = map[string]Action{
	"set power 0": Off, "set shutdown 1": Off, "set power 1": On, "set reset 1": Restart,
}

// IPMI is a real ipmi_sim, from OpenIPMI, in front of a Machine. It serves one
// request at a time, so a paused command holds up status queries too.
type IPMI struct {
	machine *Machine
	addr    netip.AddrPort
	dir     string
	relay   net.Listener
	process *proc.Process
	cancel  context.CancelFunc

	mu      sync.Mutex
	readOff []time.Time
}

// StartIPMI starts ipmi_sim on a free loopback UDP port, and waits until it answers.
func StartIPMI(m *Machine) (*IPMI, error) {
	addr, err := proc.FreeAddr()
	if err != nil {
		return nil, err
	}
	return StartIPMIAt(m, netip.MustParseAddrPort(addr))
}

// StartIPMIAt is StartIPMI for a network namespace of the caller's own, where it chooses the address.
func StartIPMIAt(m *Machine, addr netip.AddrPort) (*IPMI, error) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &IPMI{machine: m, addr: addr, cancel: cancel}
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("ipmi_sim (Debian package openipmi): %w", err)
	}
	return s, nil
}

// Params returns a new map of fence parameters, keyed as in a FenceAgentsRemediation.
func (s *IPMI) Params() map[string]string {
	return map[string]string{
		"--ip":       s.addr.Addr().String(),
		"--ipport":   strconv.Itoa(int(s.addr.Port())),
		"--username": Username,
		"--password": Password,
		"--lanplus":  "",
		// Without it, ipmitool spends ten seconds asking for a list that ipmi_sim does not keep.
		"--cipher": "3",
	}
}

// SeenOff returns when a client first read "off" after a given time, if one has.
func (s *IPMI) SeenOff(after time.Time) (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.readOff, after.Before); i >= 0 {
		return s.readOff[i], true
	}
	return time.Time{}, false
}

// Close stops ipmi_sim and removes its files.
func (s *IPMI) Close() {
	s.cancel()
	if s.process != nil {
		s.process.Kill()
	}
	if s.relay != nil {
		s.relay.Close()
	}
	_ = os.RemoveAll(s.dir)
}

func (s *IPMI) start(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "ipmi-sim-"); err != nil {
		return err
	}
	if s.relay, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	go s.serveRelay(ctx)

	for name, text := range map[string]string{
		"lan.conf": fmt.Sprintf(lanConfig, s.addr.Addr(), s.addr.Port(), strings.ReplaceAll(s.machine.UUID, "-", ""), Username, Password),
		"mc.emu":   controllerConfig,
		"chassis":  fmt.Sprintf(chassisScript, s.relay.Addr().(*net.TCPAddr).Port),
	} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o700); err != nil {
			return err
		}
	}
	cmd := exec.Command("ipmi_sim", "-n", "-c", "lan.conf", "-f", "mc.emu", "-s", ".")
	cmd.Dir = s.dir
	if s.process, err = proc.Start(cmd, filepath.Join(s.dir, "log")); err != nil {
		return err
	}
	return s.awaitPong()
}

// awaitPong sends RMCP presence pings, which need no session.
func (s *IPMI) awaitPong() error {
	conn, err := net.Dial("udp", s.addr.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	ping := []byte{6, 0, 0xff, 6, 0, 0, 0x11, 0xbe, 0x80, 0, 0, 0}
	for end := time.Now().Add(time.Minute); s.process.Running() && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		_, _ = conn.Write(ping) // refused until the port is open
		if _, err = conn.Read(make([]byte, 64)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("no answer at %s:\n%s", s.addr, s.process.Tail())
}

func (s *IPMI) serveRelay(ctx context.Context) {
	for {
		conn, err := s.relay.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			request, _ := bufio.NewReader(conn).ReadString('\n')
			if answer, ok := s.answer(ctx, strings.TrimSpace(request)); ok {
				fmt.Fprintln(conn, answer)
			}
		}()
	}
}

func (s *IPMI) answer(ctx context.Context, request string) (string, bool) {
	if !s.machine.admit(ctx) {
		return "", false
	}
	if request == "get power" {
		if s.machine.status(ctx) {
			return "power:1", true
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.readOff = append(s.readOff, time.Now())
		return "power:0", true
	}
	action, known := chassisCommands[request]
	return "", known && s.machine.command(ctx, action) == 0
}
