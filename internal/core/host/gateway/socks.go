package gateway

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
)

// From RFC 1928.
const (
	socksVersion = 5

	methodNone         = 0
	methodUnacceptable = 0xff

	commandConnect = 1

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4

	replySucceeded      = 0
	replyNotAllowed     = 2
	replyUnreachable    = 4
	replyRefused        = 5
	replyUnknownCommand = 7
)

const (
	errSOCKSCommand = wire.MalformedError("a SOCKS5 request for something other than a TCP connection")
	errSOCKSMethod  = wire.MalformedError("a SOCKS5 client that insists on logging in")
)

func (s *Session) serveSOCKS() error {
	s.errorReply = socksErrorReply
	host, port, err := readSOCKS(s.reader, s.client)
	if err != nil {
		return err
	}
	target, err := s.gateway.admitHost(host, port)
	if err != nil {
		return err
	}
	if err := s.connect(s.gateway.running, target, wire.Plain); err != nil {
		return err
	}
	s.errorReply = nil
	_, _ = s.client.Write(socksReply(replySucceeded))
	s.StartDownstream()
	return s.forward()
}

func socksErrorReply(cause error) []byte {
	switch {
	case errors.Is(cause, errSOCKSMethod):
		return []byte{socksVersion, methodUnacceptable}
	case errors.Is(cause, errSOCKSCommand):
		return socksReply(replyUnknownCommand)
	case IsBlocked(cause):
		return socksReply(replyNotAllowed)
	case errors.Is(cause, syscall.ECONNREFUSED):
		return socksReply(replyRefused)
	}
	return socksReply(replyUnreachable)
}

// readSOCKS greets a client and returns where it wants to connect.
func readSOCKS(r io.Reader, w io.Writer) (host string, port uint16, err error) {
	// After the first error, read returns zeros.
	read := func(size byte) []byte {
		data := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(r, data)
		}
		return data
	}
	methodCount := read(2)[1]
	methods := read(methodCount)
	if err != nil {
		return "", 0, err
	}
	if !slices.Contains(methods, methodNone) {
		return "", 0, errSOCKSMethod
	}
	_, err = w.Write([]byte{socksVersion, methodNone})
	request := read(4)
	switch request[3] {
	case addressIPv4:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case addressIPv6:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	case addressName:
		host = string(read(read(1)[0]))
	default:
		return "", 0, cmp.Or(err, error(errSOCKSCommand))
	}
	port = binary.BigEndian.Uint16(read(2))
	if err == nil && (request[0] != socksVersion || request[1] != commandConnect) {
		err = errSOCKSCommand
	}
	return host, port, err
}

// socksReply leaves the bound address zero, so as not to reveal the host's.
func socksReply(code byte) []byte {
	return []byte{socksVersion, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0}
}
