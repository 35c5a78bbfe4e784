package gateway

import (
	"errors"
	"math"
	"net"
)

const (
	smallBuffer = 8 << 10
	largeBuffer = 64 << 10
	unlimited   = math.MaxInt64
)

var errNoPipe = errors.New("no pipe is free")

// pump copies size bytes, adds them to count, and returns io.EOF if they end
// first. io.Copy would hold two descriptors and a megabyte for an idle connection.
func (p *pipes) pump(to, from net.Conn, buffer []byte, size int64, count *int64) error {
	if buffer == nil && size > 0 {
		buffer = make([]byte, min(size, smallBuffer))
	}
	for isBulk := false; size > 0; {
		moved, err := 0, errNoPipe
		if isBulk {
			moved, err = p.splice(to, from, size)
		}
		if errors.Is(err, errNoPipe) {
			if isBulk && len(buffer) < largeBuffer {
				buffer = make([]byte, largeBuffer)
			}
			if moved, err = from.Read(buffer[:min(size, int64(len(buffer)))]); moved > 0 {
				moved, err = to.Write(buffer[:moved])
			}
		}
		if size, *count = size-int64(moved), *count+int64(moved); err != nil {
			return err
		}
		isBulk = moved >= smallBuffer
	}
	return nil
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

// reset ends a connection so that its peer does not take the stream for whole.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
