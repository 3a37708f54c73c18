package proc

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The range lies below the kernel's ephemeral ports, so no outgoing
// connection can take a port while its child is starting or restarting.
const firstPort, portCount = 20000, 12000

var reservations struct {
	sync.Mutex
	held []net.Listener
}

// FreePort returns a loopback port that is free for both TCP and UDP. No other
// caller, in any process, gets the same port for as long as this process lives.
func FreePort() (int, error) {
	var err error
	for range 200 {
		port := firstPort + rand.IntN(portCount)
		if err = reserve(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free loopback port: %w", err)
}

// FreeAddr is FreePort in the form 127.0.0.1:port.
func FreeAddr() (string, error) {
	port, err := FreePort()
	return fmt.Sprintf("127.0.0.1:%d", port), err
}

func reserve(port int) error {
	addr := fmt.Sprintf("127.0.0.1:%d", port)
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	defer udp.Close()
	// An abstract socket is a machine-wide lock that leaves no file behind.
	lock, err := net.Listen("unix", fmt.Sprintf("@node-orchestrator-sandbox-port-%d", port))
	if err != nil {
		return err
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.held = append(reservations.held, lock)
	return nil
}
