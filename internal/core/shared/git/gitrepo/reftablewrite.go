package gitrepo

import (
	"bytes"
	"compress/zlib"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// table is a reftable to write. It has one block of refs, and one of logs.
type table struct {
	idSize      int
	first, last uint64 // the numbers of its updates
	// refs and logs have each record by its key.
	refs, logs map[string]record
}

type record struct {
	kind  int
	value []byte
}

func newTable(idSize int, update uint64) *table {
	return &table{idSize: idSize, first: update, last: update, refs: map[string]record{}, logs: map[string]record{}}
}

// appendOffset writes what readOffset reads.
func appendOffset(data []byte, value uint64) []byte {
	digits := []byte{byte(value & 0x7f)}
	for value >>= 7; value > 0; value >>= 7 {
		value--
		digits = append(digits, byte(value)|0x80)
	}
	slices.Reverse(digits)
	return append(data, digits...)
}

func appendText(data []byte, text string) []byte {
	return append(appendOffset(data, uint64(len(text))), text...)
}

func appendUint24(data []byte, value int) []byte {
	return append(data, byte(value>>16), byte(value>>8), byte(value))
}

func (t *table) setRef(name, value string) {
	atFirstUpdate := []byte{0}
	if target, isSymbolic := strings.CutPrefix(value, Symbolic); isSymbolic {
		t.refs[name] = record{symbolicRecord, appendText(atFirstUpdate, target)}
	} else if value == "" {
		t.refs[name] = record{deletion, atFirstUpdate}
	} else {
		t.refs[name] = record{plainRecord, append(atFirstUpdate, fromHex(value)...)}
	}
}

func logKey(name string, update uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(name+"\x00"), ^update))
}

func (t *table) dropLog(name string, update uint64) { t.logs[logKey(name, update)] = record{} }

func (t *table) addLog(name string, entry logEntry) {
	stamp, message, _ := strings.Cut(entry.rest, "\t")
	who, rest, _ := strings.Cut(stamp, " <")
	email, when, _ := strings.Cut(rest, "> ")
	secondsText, zoneText, _ := strings.Cut(when, " ")
	seconds, _ := strconv.ParseUint(secondsText, 10, 63)
	zone, _ := strconv.ParseInt(zoneText, 10, 16)

	value := []byte(fromHex(entry.from) + fromHex(entry.to))
	value = appendText(appendText(value, who), email)
	value = binary.BigEndian.AppendUint16(appendOffset(value, seconds), uint16(zone))
	t.logs[logKey(name, t.last)] = record{plainRecord, appendText(value, message+"\n")}
	t.last++
}

// formatBlock returns what follows a block's own header, which ends at an offset.
func formatBlock(records map[string]record, offset int) (block []byte) {
	for _, key := range slices.Sorted(maps.Keys(records)) {
		block = append(block, 0) // nothing is shared with the last key
		block = appendOffset(block, uint64(len(key))<<3|uint64(records[key].kind))
		block = append(append(block, key...), records[key].value...)
	}
	const restarts = 1
	return binary.BigEndian.AppendUint16(appendUint24(block, offset), restarts)
}

// marshal needs at least one ref.
func (t *table) marshal() ([]byte, error) {
	const blockHeader, largestBlock = 4, 1<<24 - 1
	header := []byte("REFT\x01\x00\x00\x00") // blocks are not padded
	header = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(header, t.first), t.last)
	if t.idSize == sha256.Size {
		header[4] = 2
		header = append(header, "s256"...)
	}
	refs, logs := formatBlock(t.refs, len(header)+blockHeader), formatBlock(t.logs, blockHeader)
	if len(header)+blockHeader+max(len(refs), len(logs)) > largestBlock {
		return nil, errors.New("there are too many refs for one reftable")
	}
	out := bytes.NewBuffer(slices.Clone(header))
	out.Write(appendUint24([]byte{'r'}, len(header)+blockHeader+len(refs)))
	out.Write(refs)
	var logsAt uint64
	if len(t.logs) > 0 {
		logsAt = uint64(out.Len())
		out.Write(appendUint24([]byte{'g'}, blockHeader+len(logs)))
		deflater := zlib.NewWriter(out)
		_, _ = deflater.Write(logs) // a buffer takes all
		_ = deflater.Close()
	}
	footer := header
	for _, position := range []uint64{0, 0, 0, logsAt, 0} { // the others are those of indexes
		footer = binary.BigEndian.AppendUint64(footer, position)
	}
	out.Write(binary.BigEndian.AppendUint32(footer, crc32.ChecksumIEEE(footer)))
	return out.Bytes(), nil
}
