package advice

import (
	"encoding/binary"
	"encoding/hex"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/gateway/reserved"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// explainPorts names the host's servers that the command looked for on the sandbox's own loopback.
func (e ending) explainPorts() {
	ports := e.unansweredPorts()
	if len(ports) == 0 {
		return
	}
	listening := hostListeners()
	ports = slices.DeleteFunc(ports, func(port uint16) bool {
		return !slices.Contains(listening, port) || reserved.Has(e.Config().Host.StateDir(), port)
	})
	for _, port := range ports[:min(len(ports), mostListed)] {
		e.Blocks.Add(supervisor.BlockOf(e.Gateway().Refusal(policy.Target{Name: "localhost", Port: port})))
	}
}

// unansweredPorts returns the ports that were dialled, and that neither the command nor Cordon listened on.
func (e ending) unansweredPorts() (ports []uint16) {
	dialled := e.Clues.Of(link.DialledPort)
	if len(dialled) == 0 {
		return nil
	}
	walls := e.Plan().Walls
	served := e.Clues.Of(link.ServedPort)
	own := slices.Concat(walls.HostPorts, walls.CredentialPorts, e.Config().Policy.Ports(policy.Publish),
		[]uint16{link.GatewayPort, link.NamePort})
	for _, text := range dialled {
		port, err := strconv.ParseUint(text, 10, 16)
		if err == nil && !slices.Contains(served, text) && !slices.Contains(own, uint16(port)) {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

// hostListeners returns the TCP ports at which the host's localhost answers. It dials nothing.
func hostListeners() (ports []uint16) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		ports = append(ports, listenersIn(readStart(table))...)
	}
	return ports
}

// listenersIn reads a table of sockets, as proc_net(5) describes it.
func listenersIn(table string) (ports []uint16) {
	const local, state, listening = 1, 3, "0A"
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= state || fields[state] != listening {
			continue
		}
		address, number, _ := strings.Cut(fields[local], ":")
		port, err := strconv.ParseUint(number, 16, 16)
		if err == nil && answersLocalhost(address) {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

// answersLocalhost takes an address as hexadecimal 32-bit words, each read in the machine's byte order.
func answersLocalhost(words string) bool {
	raw, _ := hex.DecodeString(words)
	for word := range slices.Chunk(raw, 4) {
		if len(word) == 4 {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
	}
	addr, _ := netip.AddrFromSlice(raw)
	addr = addr.Unmap()
	return addr.IsUnspecified() || addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// readStart returns the start of a table, which is where the kernel lists the listeners.
func readStart(table string) string {
	const most = 1 << 20
	file, err := hostfs.OpenRegular(table)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, most))
	return string(data)
}
