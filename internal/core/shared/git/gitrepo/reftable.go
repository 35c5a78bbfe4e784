package gitrepo

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The format is in git's Documentation/technical/reftable.

const tableList = "reftable/tables.list"

// The kinds of record in a table. A log has only the first two.
const (
	deletion = iota
	plainRecord
	peeledRecord
	symbolicRecord
)

// stack is what a list of tables comes to. Later ones override earlier ones.
type stack struct {
	idSize int
	refs   map[string]string
	// stashes has the log of refs/stash, by the number of each update. It is nil unless it was asked for.
	stashes    map[uint64]logEntry
	lastUpdate uint64
	isWhole    bool
}

func (s *RefStore) readStack(withStashes bool) *stack {
	st := &stack{idSize: s.idSize, refs: map[string]string{}}
	if withStashes {
		st.stashes = map[uint64]logEntry{}
	}
	list, err := hostfs.ReadFile(s.dir+"/"+tableList, 1<<20)
	st.isWhole = err == nil
	for table := range strings.FieldsSeq(string(list)) {
		data, _ := hostfs.ReadFile(s.dir+"/reftable/"+path.Base(table), maxRefs)
		st.isWhole = st.add(data) && st.isWhole
	}
	return st
}

func (st *stack) stashLog() (log []logEntry) {
	for _, update := range slices.Sorted(maps.Keys(st.stashes)) {
		log = append(log, st.stashes[update])
	}
	return log
}

func uint24(data []byte) int { return int(data[0])<<16 | int(data[1])<<8 | int(data[2]) }

// add reads one table, and reports whether it is well formed.
func (st *stack) add(table []byte) bool {
	const footerFields, logsField = 44, 24
	header := 24
	if len(table) > 4 && table[4] == 2 {
		header = 28
	}
	if len(table) < 2*header+footerFields || string(table[:4]) != "REFT" {
		return false
	}
	st.lastUpdate = max(st.lastUpdate, binary.BigEndian.Uint64(table[16:]))
	logs := binary.BigEndian.Uint64(table[len(table)-footerFields+logsField:])
	body := table[:len(table)-footerFields-header]
	// The first block's length counts the file's header.
	for start, at := 0, header; at+4 < len(body) && body[at] == 'r'; start = at {
		end := start + uint24(body[at+1:])
		if end > len(body) || end < at+4 || !st.scanBlock(body[at+4:end], st.readRef) {
			return false
		}
		at = len(body) - len(bytes.TrimLeft(body[end:], "\x00"))
	}
	if st.stashes == nil || logs > uint64(len(body)) {
		return true
	}
	return st.addLogs(body[max(int(logs), header):])
}

func (st *stack) addLogs(blocks []byte) bool {
	for budget := maxRefs; len(blocks) > 4 && blocks[0] == 'g'; {
		in := bytes.NewReader(blocks[4:])
		stream, err := zlib.NewReader(in)
		if err != nil {
			return false
		}
		block, err := io.ReadAll(io.LimitReader(stream, int64(uint24(blocks[1:]))))
		budget -= len(block)
		if err != nil || budget < 0 || !st.scanBlock(block, st.readLog) {
			return false
		}
		blocks = blocks[len(blocks)-in.Len():]
	}
	return true
}

// scanBlock has readValue read what follows each key.
func (st *stack) scanBlock(block []byte, readValue func(in *bytes.Buffer, key string, kind int)) bool {
	if len(block) < 2 {
		return false
	}
	restarts := int(binary.BigEndian.Uint16(block[len(block)-2:]))
	records := len(block) - 2 - 3*restarts
	if records < 0 {
		return false
	}
	in := bytes.NewBuffer(block[:records])
	for key := ""; in.Len() > 0; {
		shared, sizeAndKind := readOffset(in), readOffset(in)
		if shared < 0 || shared > int64(len(key)) || sizeAndKind < 0 || len(key) > maxPath {
			return false
		}
		key = key[:shared] + string(in.Next(int(sizeAndKind>>3)))
		readValue(in, key, int(sizeAndKind&7))
	}
	return true
}

func readText(in *bytes.Buffer) string { return string(in.Next(int(max(readOffset(in), 0)))) }

func (st *stack) readRef(in *bytes.Buffer, name string, kind int) {
	readOffset(in) // when it was updated
	switch kind {
	case plainRecord, peeledRecord:
		st.refs[name] = hex.EncodeToString(in.Next(st.idSize))
		in.Next((kind - plainRecord) * st.idSize)
	case symbolicRecord:
		st.refs[name] = Symbolic + readText(in)
	default:
		delete(st.refs, name)
	}
}

func (st *stack) readLog(in *bytes.Buffer, key string, kind int) {
	var entry logEntry
	if kind != deletion {
		entry.from, entry.to = hex.EncodeToString(in.Next(st.idSize)), hex.EncodeToString(in.Next(st.idSize))
		name, email, seconds := readText(in), readText(in), readOffset(in)
		var zone int16
		_ = binary.Read(in, binary.BigEndian, &zone)
		entry.rest = fmt.Sprintf("%s <%s> %d %+05d\t%s", name, email, seconds, zone, strings.TrimSuffix(readText(in), "\n"))
	}
	number, isStash := strings.CutPrefix(key, stashRef+"\x00")
	if !isStash || len(number) != 8 {
		return
	}
	update := ^binary.BigEndian.Uint64([]byte(number))
	if kind == deletion {
		delete(st.stashes, update)
	} else {
		st.stashes[update] = entry
	}
}
