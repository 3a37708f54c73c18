package lab

import (
	"io"
	"math/rand/v2"
	"net"
)

// balance passes each connection to addr on to an API server that is ready.
//
// A machine that loses power closes no connection, and behind kube-proxy its clients are left
// to find that out. So it is here if silent is set. Otherwise their connections are closed.
func (l *Lab) balance(addr string, silent bool) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	l.onClose(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.pass(client, silent)
		}
	}()
	return nil
}

func (l *Lab) pass(client net.Conn, silent bool) {
	defer client.Close()
	for _, i := range rand.Perm(len(l.members)) {
		m := l.members[i]
		if len(l.members) > 1 && m.ready(l.life) != nil {
			continue
		}
		server, err := net.Dial("tcp", m.apiAddr())
		if err != nil {
			continue
		}
		left := make(chan struct{})
		go func() {
			defer close(left)
			_, _ = io.Copy(server, client)
			server.Close()
			_, _ = io.Copy(io.Discard, client)
		}()
		_, _ = io.Copy(client, server)
		if silent && m.programs["kube-apiserver"].stopped() {
			<-left
		}
		return
	}
}
