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

// copy moves size bytes and adds them to count. It returns io.EOF if the stream ends first. It splices only while data
// comes in bulk, as io.Copy would hold two descriptors and a megabyte for each idle connection.
func (p *pipePool) copy(to, from net.Conn, buffer []byte, size int64, count *int64) error {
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
		size -= int64(moved)
		*count += int64(moved)
		if err != nil {
			return err
		}
		isBulk = moved >= smallBuffer
	}
	return nil
}

// reset aborts a connection, so that the peer does not mistake a cut stream for a complete one.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
