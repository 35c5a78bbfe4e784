package gitrepo

import "bytes"

// scanReftable lists the references of one table. id is "" for one that is
// deleted or symbolic. It stops at anything malformed.
func scanReftable(data []byte, idSize int, visit func(name, id string)) {
	header := 24
	if len(data) < 32 || string(data[:4]) != "REFT" {
		return
	} else if data[4] == 2 {
		header = 28
	}
	uint24 := func(at int) int { return int(data[at])<<16 | int(data[at+1])<<8 | int(data[at+2]) }
	// The first block's length counts the file's header.
	for start, at := 0, header; at+4 < len(data) && data[at] == 'r'; start = at {
		end := start + uint24(at+1)
		if end > len(data) || end < at+6 {
			return
		}
		restarts := int(data[end-2])<<8 | int(data[end-1])
		if records := end - 2 - 3*restarts; records < at+4 || !scanRefBlock(bytes.NewBuffer(data[at+4:records]), idSize, visit) {
			return
		}
		at = len(data) - len(bytes.TrimLeft(data[end:], "\x00"))
	}
}

func scanRefBlock(in *bytes.Buffer, idSize int, visit func(name, id string)) bool {
	const plain, peeled, symbolic = 1, 2, 3
	for name := ""; in.Len() > 0; {
		shared, sizeAndKind := readOffset(in), readOffset(in)
		if shared < 0 || shared > int64(len(name)) || sizeAndKind < 0 || len(name) > maxPath {
			return false
		}
		name = name[:shared] + string(in.Next(int(sizeAndKind>>3)))
		readOffset(in) // when it was updated
		id := ""
		switch kind := int(sizeAndKind & 7); kind {
		case plain, peeled:
			id = string(in.Next(idSize))
			in.Next((kind - 1) * idSize)
		case symbolic:
			in.Next(int(max(readOffset(in), 0)))
		}
		visit(name, id)
	}
	return true
}
