package gateway

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"syscall"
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
	errSOCKS       = malformed("a SOCKS5 request for something other than a TCP connection")
	errSOCKSMethod = malformed("a SOCKS5 client that insists on logging in")
)

func (s *session) serveSOCKS() error {
	s.farewell = socksFarewell
	host, port, err := readSOCKS(s.reader, s.inside)
	if err != nil {
		return err
	}
	target, err := s.admit(host, port)
	if err == nil {
		err = s.connect(s.running, target, false)
	}
	if err != nil {
		return err
	}
	s.farewell = nil
	_, _ = s.inside.Write(socksReply(replySucceeded))
	s.startReturn()
	return s.forward()
}

func socksFarewell(cause error) []byte {
	switch {
	case errors.Is(cause, errSOCKSMethod):
		return []byte{socksVersion, methodUnacceptable}
	case errors.Is(cause, errSOCKS):
		return socksReply(replyUnknownCommand)
	case isRefusal(cause):
		return socksReply(replyNotAllowed)
	case errors.Is(cause, syscall.ECONNREFUSED):
		return socksReply(replyRefused)
	}
	return socksReply(replyUnreachable)
}

// readSOCKS greets a client and returns where it wants to connect.
func readSOCKS(r io.Reader, w io.Writer) (host string, port uint16, err error) {
	read := func(size byte) []byte {
		data := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(r, data)
		}
		return data
	}
	if methods := read(read(2)[1]); err != nil {
		return "", 0, err
	} else if !slices.Contains(methods, methodNone) {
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
		return "", 0, cmp.Or(err, error(errSOCKS))
	}
	port = binary.BigEndian.Uint16(read(2))
	if err == nil && (request[0] != socksVersion || request[1] != commandConnect) {
		err = errSOCKS
	}
	return host, port, err
}

// socksReply gives no bound address, which would be the host's.
func socksReply(code byte) []byte {
	return []byte{socksVersion, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0}
}
