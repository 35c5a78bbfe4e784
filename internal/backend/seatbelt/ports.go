package seatbelt

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// listener is one of the gateway's ports. Runs share the host's loopback, so each run has ports of its own in place of
// the usual ones.
type listener struct {
	usual, port uint16
	file        *os.File
}

type listeners []listener

func listen(usual []uint16) (all listeners, err error) {
	for _, port := range usual {
		socket, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return all, fmt.Errorf("cannot open a port for the gateway: %w", err)
		}
		file, err := socket.File()
		all = append(all, listener{port, socket.Addr().(*net.TCPAddr).AddrPort().Port(), file})
		if err := errors.Join(err, socket.Close()); err != nil {
			return all, err
		}
	}
	return all, nil
}

func (all listeners) close() {
	for _, l := range all {
		_ = l.file.Close()
	}
}

// redirect points the variables at the ports that are in use.
func (all listeners) redirect(env map[string]string) {
	const host = "127.0.0.1:"
	addresses := regexp.MustCompile(`127\.0\.0\.1:[0-9]+`)
	moved := map[string]string{}
	for _, l := range all {
		moved[host+strconv.Itoa(int(l.usual))] = host + strconv.Itoa(int(l.port))
	}
	for name, value := range env {
		env[name] = addresses.ReplaceAllStringFunc(value, func(address string) string {
			if to, found := moved[address]; found {
				return to
			}
			return address
		})
	}
}

// checkFree refuses to publish a port that is taken, as the command may connect to any port that it publishes.
func checkFree(ports []uint16) error {
	for _, port := range ports {
		for _, addr := range policy.Loopback() {
			// A bind would not tell: BSD lets a socket on localhost share its port with a socket on every address.
			conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(addr, port).String(), time.Second)
			if err == nil {
				_ = conn.Close()
			}
			if err == nil || (addr.Is4() && !errors.Is(err, syscall.ECONNREFUSED)) {
				const format = "cannot publish: port %d is in use on the host; stop what holds it, or serve on another"
				return fmt.Errorf(format, port)
			}
		}
	}
	return nil
}
