// Package gitwire reads and writes the parts of git's protocol that it takes to judge a push. The formats are in git's
// gitprotocol-pack(5) and gitprotocol-http(5).
//
// It takes only what git itself sends, so that no server can read a push in another way than it was judged. Start with
// ReadPush, in push.go. report.go has the answer, and refs.go the server's list of refs.
package gitwire

import (
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	lengthSize = 4
	// maxPacket is the longest packet, with its length.
	maxPacket = 65520
	flush     = "0000"
)

var errPacket = errors.New("it has a malformed packet")

// readPacket returns "" for a flush. It reads nothing beyond the packet.
func readPacket(in io.Reader) (string, error) {
	var digits [lengthSize]byte
	if _, err := io.ReadFull(in, digits[:]); err != nil {
		return "", errPacket
	}
	length, err := strconv.ParseUint(string(digits[:]), 16, 16)
	switch {
	case err == nil && length == 0:
		return "", nil
	case err != nil || length <= lengthSize || length > maxPacket:
		return "", errPacket
	}
	data := make([]byte, length-lengthSize)
	if _, err := io.ReadFull(in, data); err != nil {
		return "", errPacket
	}
	return string(data), nil
}

// readSection returns the packets up to the next flush.
func readSection(in io.Reader) (packets []string, err error) {
	for {
		data, err := readPacket(in)
		if data == "" {
			return packets, err
		}
		packets = append(packets, data)
	}
}

func packet(data string) string { return fmt.Sprintf("%04x%s", lengthSize+len(data), data) }
