package gitedit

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

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
)

// table is a reftable to write. It has one block of refs, and one of logs.
type table struct {
	idSize      int
	first, last uint64 // the range of update numbers that it covers
	// refs and logs have each record by its key.
	refs, logs map[string]record
}

type record struct {
	kind  gitrepo.RecordKind
	value []byte
}

func newTable(idSize int, update uint64) *table {
	return &table{idSize: idSize, first: update, last: update, refs: map[string]record{}, logs: map[string]record{}}
}

// appendVarint appends a number as git's big-endian varint.
func appendVarint(data []byte, value uint64) []byte {
	digits := []byte{byte(value & 0x7f)}
	for value >>= 7; value > 0; value >>= 7 {
		value--
		digits = append(digits, byte(value)|0x80)
	}
	slices.Reverse(digits)
	return append(data, digits...)
}

func appendText(data []byte, text string) []byte {
	return append(appendVarint(data, uint64(len(text))), text...)
}

func appendUint24(data []byte, value int) []byte {
	return append(data, byte(value>>16), byte(value>>8), byte(value))
}

func (t *table) setRef(name, value string) {
	atFirstUpdate := []byte{0}
	if target, isSymbolic := strings.CutPrefix(value, gitrepo.Symbolic); isSymbolic {
		t.refs[name] = record{gitrepo.SymbolicRecord, appendText(atFirstUpdate, target)}
	} else if value == "" {
		t.refs[name] = record{gitrepo.DeletionRecord, atFirstUpdate}
	} else {
		t.refs[name] = record{gitrepo.PlainRecord, append(atFirstUpdate, gitrepo.FromHex(value)...)}
	}
}

func logKey(name string, update uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(name+"\x00"), ^update))
}

func (t *table) dropLog(name string, update uint64) { t.logs[logKey(name, update)] = record{} }

func (t *table) addLog(name string, entry gitrepo.LogEntry) {
	stamp, message, _ := strings.Cut(entry.Details, "\t")
	who, rest, _ := strings.Cut(stamp, " <")
	email, when, _ := strings.Cut(rest, "> ")
	secondsText, zoneText, _ := strings.Cut(when, " ")
	seconds, _ := strconv.ParseUint(secondsText, 10, 63)
	zone, _ := strconv.ParseInt(zoneText, 10, 16)

	value := []byte(gitrepo.FromHex(entry.From) + gitrepo.FromHex(entry.To))
	value = appendText(appendText(value, who), email)
	value = binary.BigEndian.AppendUint16(appendVarint(value, seconds), uint16(zone))
	t.logs[logKey(name, t.last)] = record{gitrepo.PlainRecord, appendText(value, message+"\n")}
	t.last++
}

// formatBlock returns a block without its header. offset is where the first record will lie in the block.
func formatBlock(records map[string]record, offset int) (block []byte) {
	for _, key := range slices.Sorted(maps.Keys(records)) {
		block = append(block, 0) // no prefix is shared with the previous key
		block = appendVarint(block, uint64(len(key))<<3|uint64(records[key].kind))
		block = append(append(block, key...), records[key].value...)
	}
	const restarts = 1
	return binary.BigEndian.AppendUint16(appendUint24(block, offset), restarts)
}

// marshal returns the table's file. The table must have at least one ref.
func (t *table) marshal() ([]byte, error) {
	const blockHeader, largestBlock = 4, 1<<24 - 1
	header := []byte("REFT\x01\x00\x00\x00") // blocks are not padded
	header = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(header, t.first), t.last)
	if t.idSize == sha256.Size {
		header[4] = 2
		header = append(header, "s256"...)
	}
	refs := formatBlock(t.refs, len(header)+blockHeader)
	logs := formatBlock(t.logs, blockHeader)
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
		_, _ = deflater.Write(logs) // writing to a buffer cannot fail
		_ = deflater.Close()
	}
	footer := header
	for _, position := range []uint64{0, 0, 0, logsAt, 0} { // the zeros stand for sections that are absent
		footer = binary.BigEndian.AppendUint64(footer, position)
	}
	out.Write(binary.BigEndian.AppendUint32(footer, crc32.ChecksumIEEE(footer)))
	return out.Bytes(), nil
}
