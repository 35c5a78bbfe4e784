package advice

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestHostListeners(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if port := server.Addr().(*net.TCPAddr).AddrPort().Port(); !slices.Contains(hostListeners(), port) {
		t.Errorf("port %d is missing from %v", port, hostListeners())
	}
}

func TestOnlyLocalhostListenersCount(t *testing.T) {
	local := []string{"127.0.0.1", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1"}
	testenv.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(append(local, "127.0.0.53", "1.0.0.127", "fe80::1")).Draw(t, "address")
		port, state := rapid.Uint16().Draw(t, "port"), rapid.IntRange(9, 11).Draw(t, "state")
		address := net.ParseIP(text)
		if !strings.Contains(text, ":") {
			address = address.To4()
		}
		words := ""
		for word := range slices.Chunk(address, 4) {
			words += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
		}
		got := listenersIn(fmt.Sprintf("sl local rem st\n 0: %s:%04X 0:0 %02X 0\n", words, port, state))
		if slices.Equal(got, []uint16{port}) != (state == 10 && slices.Contains(local, text)) {
			t.Fatalf("got %v", got)
		}
	})
}

func FuzzListenersIn(f *testing.F) {
	f.Add("0: 0100007F:1F90 00000000:0000 0A 0\n")
	f.Fuzz(func(t *testing.T, table string) {
		if len(listenersIn(table)) > strings.Count(table, "0A") {
			t.Error("a port is not listening")
		}
	})
}
