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

// TableList is the file that names a git directory's tables, oldest first.
const TableList = "reftable/tables.list"

// RecordKind is the kind of a record in a table.
type RecordKind int

// The kinds of record. A log has only the first two.
const (
	DeletionRecord RecordKind = iota
	PlainRecord
	PeeledRecord
	SymbolicRecord
)

// Stack is the result of reading all tables in order. A later table overrides an earlier one.
type Stack struct {
	// Refs has each ref's value, by name.
	Refs map[string]string
	// Stashes has the log of StashRef, by update number. It is nil unless it was asked for.
	Stashes map[uint64]LogEntry
	// LastUpdate is the highest update number in any table.
	LastUpdate uint64
	// IsValid says that every table was read, and is well formed.
	IsValid bool

	idSize int
}

func (s *RefStore) readStack() *Stack { return s.readTables(&Stack{}) }

// ReadStackWithStashes reads the store's reftables, including their logs, which must be decompressed.
func (s *RefStore) ReadStackWithStashes() *Stack {
	return s.readTables(&Stack{Stashes: map[uint64]LogEntry{}})
}

func (s *RefStore) readTables(st *Stack) *Stack {
	st.idSize = s.IDSize
	st.Refs = map[string]string{}
	tables, err := s.tableFiles()
	st.IsValid = err == nil
	left := s.maxBytes
	for _, table := range tables {
		data, err := hostfs.ReadFile(table, left)
		if err != nil && !hostfs.IsAbsent(err) {
			left = 0 // or each further name of a large file would be read up to the limit
		}
		left -= int64(len(data))
		if !st.addTable(data) {
			st.IsValid = false
		}
	}
	return st
}

// tableFiles returns the paths of the tables, oldest first.
func (s *RefStore) tableFiles() (files []string, err error) {
	list, err := hostfs.ReadFile(s.dir+"/"+TableList, maxSmallFile)
	for table := range strings.FieldsSeq(string(list)) {
		files = append(files, s.dir+"/reftable/"+path.Base(table))
	}
	return files, err
}

func (st *Stack) stashLog() (log []LogEntry) {
	for _, update := range slices.Sorted(maps.Keys(st.Stashes)) {
		log = append(log, st.Stashes[update])
	}
	return log
}

func uint24(data []byte) int { return int(data[0])<<16 | int(data[1])<<8 | int(data[2]) }

// addTable applies one table, and reports whether it is well formed.
func (st *Stack) addTable(table []byte) bool {
	// The footer repeats the header, and then has 44 bytes of fields. One field says where the logs start.
	const footerFields, logsField = 44, 24
	header := 24
	if len(table) > 4 && table[4] == 2 {
		header = 28
	}
	if len(table) < 2*header+footerFields || string(table[:4]) != "REFT" {
		return false
	}
	st.LastUpdate = max(st.LastUpdate, binary.BigEndian.Uint64(table[16:]))
	logs := binary.BigEndian.Uint64(table[len(table)-footerFields+logsField:])
	body := table[:len(table)-footerFields-header]
	// Blocks of refs start with 'r' and their length, and may be padded with zeros. The first block's length
	// includes the file's header.
	for start, at := 0, header; at+4 < len(body) && body[at] == 'r'; start = at {
		end := start + uint24(body[at+1:])
		if end > len(body) || end < at+4 || !st.scanBlock(body[at+4:end], st.readRef) {
			return false
		}
		at = len(body) - len(bytes.TrimLeft(body[end:], "\x00"))
	}
	if st.Stashes == nil || logs > uint64(len(body)) {
		return true
	}
	return st.addLogs(body[max(int(logs), header):])
}

// addLogs applies blocks of logs, which start with 'g' and are compressed. It reports whether they are well formed.
func (st *Stack) addLogs(blocks []byte) bool {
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

// scanBlock decodes the key of each record in a block, and has readValue read the value after it. A key is stored
// as the length that it shares with the previous key, and a suffix. The table of restart points is skipped.
func (st *Stack) scanBlock(block []byte, readValue func(in *bytes.Buffer, key string, kind RecordKind)) bool {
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
		shared := readVarint(in)
		sizeAndKind := readVarint(in)
		if shared < 0 || shared > int64(len(key)) || sizeAndKind < 0 || len(key) > maxPath {
			return false
		}
		key = key[:shared] + string(in.Next(int(sizeAndKind>>3)))
		readValue(in, key, RecordKind(sizeAndKind&7))
	}
	return true
}

func readText(in *bytes.Buffer) string { return string(in.Next(int(max(readVarint(in), 0)))) }

func (st *Stack) readRef(in *bytes.Buffer, name string, kind RecordKind) {
	readVarint(in) // the update number
	switch kind {
	case PlainRecord, PeeledRecord:
		st.Refs[name] = hex.EncodeToString(in.Next(st.idSize))
		if kind == PeeledRecord {
			in.Next(st.idSize) // the object that the tag points to
		}
	case SymbolicRecord:
		st.Refs[name] = Symbolic + readText(in)
	default:
		delete(st.Refs, name)
	}
}

func (st *Stack) readLog(in *bytes.Buffer, key string, kind RecordKind) {
	var entry LogEntry
	if kind != DeletionRecord {
		entry.From = hex.EncodeToString(in.Next(st.idSize))
		entry.To = hex.EncodeToString(in.Next(st.idSize))
		name := readText(in)
		email := readText(in)
		seconds := readVarint(in)
		var zone int16
		_ = binary.Read(in, binary.BigEndian, &zone)
		message := strings.TrimSuffix(readText(in), "\n")
		entry.Details = fmt.Sprintf("%s <%s> %d %+05d\t%s", name, email, seconds, zone, message)
	}
	// The key is the ref's name, a NUL, and the update number with its bits inverted.
	number, isStash := strings.CutPrefix(key, StashRef+"\x00")
	if !isStash || len(number) != 8 {
		return
	}
	update := ^binary.BigEndian.Uint64([]byte(number))
	if kind == DeletionRecord {
		delete(st.Stashes, update)
	} else {
		st.Stashes[update] = entry
	}
}
