package gitrepo

import (
	"bytes"
	"strconv"
)

// maxRecords bounds the records of one extension of an index.
const maxRecords = 1 << 20

// extensionScanner visits the records of an extension that name an object. A record is valid only until the next.
type extensionScanner func(data []byte, idSize int, visit func(*IndexEntry)) error

// scanCachedTrees visits the valid nodes of the TREE extension, which lists each folder before its subfolders.
// A node is "NAME\x00ENTRIES SUBFOLDERS\n", and then its ID unless ENTRIES is negative.
func scanCachedTrees(data []byte, idSize int, visit func(*IndexEntry)) error {
	type folder struct{ prefixSize, subfolders int }
	var parents []folder
	node := IndexEntry{Mode: ModeTree}
	for count, pathBytes := 0, 0; len(data) > 0; count++ {
		name, rest, _ := bytes.Cut(data, []byte{0})
		line, rest, isWhole := bytes.Cut(rest, []byte("\n"))
		first, second, _ := bytes.Cut(line, []byte(" "))
		entries, entriesErr := strconv.ParseInt(string(first), 10, 32)
		subfolders, subfoldersErr := strconv.ParseUint(string(second), 10, 31)
		isTop := len(parents) == 0
		if !isWhole || entriesErr != nil || subfoldersErr != nil || isTop != (count == 0) || isTop != (len(name) == 0) {
			return errMalformed
		}
		if !isTop {
			parent := &parents[len(parents)-1]
			parent.subfolders--
			node.Path = append(node.Path[:parent.prefixSize], name...)
		}
		pathBytes += len(node.Path)
		if count == maxRecords || len(node.Path) > maxPath || pathBytes > maxStagedBytes {
			return errIndexTooLarge
		}
		if entries >= 0 {
			if len(rest) < idSize {
				return errMalformed
			}
			node.ID, rest = rest[:idSize], rest[idSize:]
			visit(&node)
		}
		if !isTop {
			node.Path = append(node.Path, '/')
		}
		parents = append(parents, folder{len(node.Path), int(subfolders)})
		for len(parents) > 0 && parents[len(parents)-1].subfolders == 0 {
			parents = parents[:len(parents)-1]
		}
		data = rest
	}
	if len(parents) > 0 {
		return errMalformed
	}
	return nil
}

// scanResolved visits the sides of each conflict in the REUC extension. A record has a path and three modes, each
// ended by a NUL, and then an ID for each mode that is not 0.
func scanResolved(data []byte, idSize int, visit func(*IndexEntry)) error {
	var side IndexEntry
	for count := 0; len(data) > 0; count++ {
		fields := bytes.SplitN(data, []byte{0}, 5)
		if len(fields) < 5 || len(fields[0]) == 0 {
			return errMalformed
		}
		if count == maxRecords || len(fields[0]) > maxPath {
			return errIndexTooLarge
		}
		data = fields[4]
		for stage := uint32(1); stage <= 3; stage++ {
			mode, err := strconv.ParseUint(string(fields[stage]), 8, 32)
			if err != nil || (mode != 0 && len(data) < idSize) {
				return errMalformed
			}
			if mode != 0 {
				side = IndexEntry{Path: fields[0], ID: data[:idSize], Mode: uint32(mode), Flags: stage << stageShift}
				data = data[idSize:]
				visit(&side)
			}
		}
	}
	return nil
}
