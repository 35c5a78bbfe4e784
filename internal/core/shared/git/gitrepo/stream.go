package gitrepo

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"io"
)

// LeadingCommits reads the commits at the start of a pack that has no index, which is where git puts them all. It
// stops at the first record of another kind, at one that it cannot read, and after limit bytes of commits. Each commit
// is listed under the hash of its own bytes, so a hostile pack can only leave some out.
func LeadingCommits(in *bufio.Reader, idSize, limit int) map[string]Commit {
	s := packStream{in: in, repo: Repo{newHash: sha1.New, idSize: idSize}, left: limit}
	if idSize == sha256.Size {
		s.repo.newHash = sha256.New
	}
	commits := map[string]Commit{}
	var header [12]byte
	if _, err := io.ReadFull(&s, header[:]); err != nil || string(header[:4]) != "PACK" {
		return commits
	}
	s.byOffset, s.byID = map[int64][]byte{}, map[string][]byte{}
	for range binary.BigEndian.Uint32(header[8:]) {
		offset := s.offset
		data := s.nextCommit()
		commit, isCommit := parseCommit(data, idSize)
		if !isCommit {
			break
		}
		id := s.repo.idOf("commit", data)
		commits[id], s.byOffset[offset], s.byID[id] = commit, data, data
	}
	return commits
}

// packStream reads a pack from its start, and counts the bytes.
type packStream struct {
	in       *bufio.Reader
	offset   int64
	repo     Repo
	inflater inflater
	// left is how many more bytes may be inflated or built.
	left int
	// byOffset and byID have the commits that a delta may build on.
	byOffset map[int64][]byte
	byID     map[string][]byte
}

func (s *packStream) Read(buffer []byte) (int, error) {
	n, err := s.in.Read(buffer)
	s.offset += int64(n)
	return n, err
}

func (s *packStream) ReadByte() (byte, error) {
	s.offset++
	return s.in.ReadByte()
}

// nextCommit returns nil unless the next record is a commit, or a delta on an earlier one.
func (s *packStream) nextCommit() []byte {
	const commit, deltaByOffset, deltaByID, longestHead = 1, 6, 7, 64
	start, _ := s.in.Peek(longestHead)
	head := bytes.NewBuffer(start)
	first, _ := head.ReadByte()
	size := uint64(first & 0xf)
	if first >= 0x80 {
		more, _ := binary.ReadUvarint(head)
		size |= min(more, MaxObject) << 4
	}
	var base []byte
	kind := first >> 4 & 7
	switch kind {
	case deltaByOffset:
		base = s.byOffset[s.offset-readVarint(head)]
	case deltaByID:
		base = s.byID[string(head.Next(s.repo.idSize))]
	}
	if (kind != commit && base == nil) || size > uint64(min(s.left, MaxObject)) {
		return nil
	}
	_, _ = io.CopyN(io.Discard, s, int64(len(start)-head.Len()))
	data, err := io.ReadAll(io.LimitReader(s.inflater.open(s), int64(size)+1))
	if err != nil || len(data) != int(size) {
		return nil
	}
	_, _ = io.CopyN(io.Discard, s, 4) // zlib's checksum
	s.left -= len(data)
	if base != nil {
		data = applyDelta(base, data, min(s.left, MaxObject))
		s.left -= len(data)
	}
	return data
}
