package transfer

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// stamp is what the host knows of a path that the sandbox has, beside its content.
type stamp struct {
	// Info is the host's file as it was sent. For a file that came back, only Modified and Size are set.
	hostfs.Info
	// IsFresh means that a later edit could leave Info as it is.
	IsFresh bool
}

// coarsestTime is the longest tick of any file system's times, which is FAT's.
const coarsestTime = 2 * time.Second

func stampOf(info hostfs.Info) stamp {
	return stamp{info, time.Since(time.Unix(0, info.Changed)) < coarsestTime}
}

// entry is one path of a manifest, which the path's own bytes follow.
type entry struct {
	Stamp             stamp
	Mode, ListingMode uint32
	Digest, Listing   [sha256.Size]byte
	PathSize          uint16
}

// Manifest says what the sandbox has, for another process of this same program.
func (o *Original) Manifest() []byte {
	data := binary.LittleEndian.AppendUint64(nil, uint64(len(o.stamps)))
	for name, s := range o.stamps {
		sent, listed := o.sent[name], o.listings[name]
		e := entry{s, sent.mode, listed.mode, sent.digest, listed.digest, uint16(len(name))}
		data, _ = binary.Append(data, binary.LittleEndian, &e) // it cannot fail for a fixed size
		data = append(data, name...)
	}
	return data
}

// Assume reads a Manifest, so that Send writes only what differs from it. It reads ahead, so nothing may follow the
// Manifest in the stream until Send has written.
func (o *Original) Assume(from io.Reader) error {
	in := bufio.NewReaderSize(from, bufferSize)
	var count uint64
	err := binary.Read(in, binary.LittleEndian, &count)
	for ; err == nil && count > 0; count-- {
		var e entry
		if err = binary.Read(in, binary.LittleEndian, &e); err != nil {
			break
		}
		name := make([]byte, e.PathSize)
		_, err = io.ReadFull(in, name)
		o.stamps[string(name)] = e.Stamp
		if e.Mode != 0 {
			o.sent[string(name)] = state{e.Mode, e.Digest}
		}
		if e.ListingMode != 0 {
			o.listings[string(name)] = state{e.ListingMode, e.Listing}
		}
	}
	if err != nil {
		return fmt.Errorf("cannot read which files the sandbox has: %w", err)
	}
	return nil
}

// Repeat returns an Original that sends only the paths that a Manifest lists, and only those that have not changed
// since. The mounts may be old by now, and a newer file may be one that a new plan would hide.
func Repeat(places Places, manifest []byte) (*Original, error) {
	earlier, o := newOriginal(places, nil), newOriginal(places, nil)
	err := earlier.Assume(bytes.NewReader(manifest))
	o.only = earlier.stamps
	return o, err
}

// cameBack notes what the sandbox holds after a step, whether or not the host takes the step.
func (o *Original) cameBack(s step) {
	o.forget(s.path)
	if s.to.exists() {
		o.sent[s.path] = s.to
		o.stamps[s.path] = stamp{Info: hostfs.Info{Modified: s.modified, Size: s.size}}
	}
}

// contest notes that the sandbox did not take what was sent. A step for the path is then contested, and the path is
// sent again.
func (o *Original) contest(name string) {
	if was := o.sent[name]; was.exists() {
		o.forget(name)
		o.sent[name] = state{was.mode, [sha256.Size]byte{1}} // no content has this digest
		o.stamps[name] = stamp{}
	}
}

func (o *Original) forget(name string) {
	delete(o.sent, name)
	delete(o.stamps, name)
	delete(o.listings, name)
}
