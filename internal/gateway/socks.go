package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strconv"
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
	replyUnknownCommand = 7
)

var errSOCKS = errors.New("not a SOCKS5 request that is served")

func (g *Gateway) serveSOCKS(ctx context.Context, c *client) {
	host, port, err := readSOCKS(c)
	if err != nil {
		return
	}
	target, err := g.admit(host, port)
	if err != nil {
		replySOCKS(c, replyNotAllowed)
		return
	}
	switch upstream, err := g.dial(ctx, target); {
	case isRefusal(err):
		replySOCKS(c, replyNotAllowed)
	case err != nil:
		replySOCKS(c, replyUnreachable)
	default:
		replySOCKS(c, replySucceeded)
		relay(ctx, c, nil, upstream)
	}
}

// readSOCKS greets a client and returns where it wants to connect.
func readSOCKS(c io.ReadWriter) (host, port string, err error) {
	read := func(size byte) []byte {
		data := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(c, data)
		}
		return data
	}
	if methods := read(read(2)[1]); err != nil || !slices.Contains(methods, methodNone) {
		_, _ = c.Write([]byte{socksVersion, methodUnacceptable})
		return "", "", errSOCKS
	}
	_, err = c.Write([]byte{socksVersion, methodNone})
	request := read(4)
	switch request[3] {
	case addressIPv4:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case addressIPv6:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	case addressName:
		host = string(read(read(1)[0]))
	default:
		err = errSOCKS
	}
	port = strconv.Itoa(int(binary.BigEndian.Uint16(read(2))))
	if err != nil || request[0] != socksVersion || request[1] != commandConnect {
		replySOCKS(c, replyUnknownCommand)
		return "", "", errSOCKS
	}
	return host, port, nil
}

// replySOCKS gives no bound address, which would be the host's.
func replySOCKS(c io.Writer, code byte) {
	_, _ = c.Write([]byte{socksVersion, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0})
}
