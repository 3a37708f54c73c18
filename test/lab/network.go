package lab

import (
	"fmt"
	"os/exec"
	"strings"
)

// The addresses are from ranges that are reserved for documentation and for tests. The guests' side is in parts/guest.
const (
	bridge       = "lab"
	hostIP       = "192.0.2.1"
	serviceRange = "198.51.100.0/24"
	serviceIP    = "198.51.100.1"
)

// number counts machines and members of the control plane from 1, up to 9.
type number int

func (n number) guestIP() string  { return fmt.Sprint("192.0.2.1", n) }
func (n number) memberIP() string { return fmt.Sprint("192.0.2.2", n) }
func (n number) bmcIP() string    { return fmt.Sprint("192.0.2.3", n) }
func (n number) tap() string      { return fmt.Sprint("tap", n) }

// spare is the number of the machine that is in no cluster.
const spare number = 0

func (l *Lab) startNetwork(machines int) error {
	// Without an address of its own, a bridge changes it as ports come and go.
	up := []string{"link set lo up", "link add name " + bridge + " address 52:54:00:00:01:00 type bridge", "link set dev " + bridge + " up"}
	down := []string{"link delete dev " + bridge}
	addresses := []string{hostIP + "/24", serviceIP, spare.bmcIP()}
	for n := number(1); int(n) <= machines; n++ {
		addresses = append(addresses, n.memberIP(), n.bmcIP())
	}
	for _, address := range addresses {
		up = append(up, "address add "+address+" dev "+bridge)
	}
	for n := number(1); int(n) <= machines; n++ {
		up = append(up, "tuntap add mode tap name "+n.tap(), "link set dev "+n.tap()+" up master "+bridge,
			fmt.Sprintf("route add 198.18.%d.0/24 via %s", n, n.guestIP()))
		down = append(down, "link delete dev "+n.tap())
	}
	l.onClose(func() { _ = ip(down...) })
	return ip(up...)
}

func ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	return nil
}
