package gitwire

import (
	"bytes"
	"slices"
	"strings"
)

// The channels of a side band.
const (
	reportBand  = "\x01"
	messageBand = "\x02"
)

// HasReport reports whether the client has asked to be told of each ref.
func (p *Push) HasReport() bool { return p.has("report-status") || p.has("report-status-v2") }

func (p *Push) hasSideBand() bool { return p.has("side-band-64k") }

// Refusal returns a server's answer that refuses each update, for the reason at the same index. Git shows the messages
// above them. Each text is one short line.
func (p *Push) Refusal(reasons, messages []string) []byte {
	var report, answer bytes.Buffer
	report.WriteString(packet("unpack ok\n"))
	for i, update := range p.Updates {
		report.WriteString(packet("ng " + update.Ref + " " + reasons[i] + "\n"))
	}
	report.WriteString(flush)
	if !p.hasSideBand() {
		return report.Bytes()
	}
	for _, message := range messages {
		answer.WriteString(packet(messageBand + message + "\n"))
	}
	for part := range slices.Chunk(report.Bytes(), maxPacket-lengthSize-len(reportBand)) {
		answer.WriteString(packet(reportBand + string(part)))
	}
	answer.WriteString(flush)
	return answer.Bytes()
}

// Accepted returns the updates that a server's answer reports as done.
func (p *Push) Accepted(answer []byte) (done []Update) {
	lines, _ := readSection(bytes.NewReader(answer))
	if p.hasSideBand() {
		var report strings.Builder
		for _, line := range lines {
			if part, isReport := strings.CutPrefix(line, reportBand); isReport {
				report.WriteString(part)
			}
		}
		lines, _ = readSection(strings.NewReader(report.String()))
	}
	for _, update := range p.Updates {
		isDone := func(line string) bool { return strings.TrimSuffix(line, "\n") == "ok "+update.Ref }
		if slices.ContainsFunc(lines, isDone) {
			done = append(done, update)
		}
	}
	return done
}
