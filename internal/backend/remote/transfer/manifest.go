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

// stamp is what the host knows of a path that the far end has, beside its content.
type stamp struct {
	// Info is the host's file as it was sent. Of one that came back, only Modified and Size are set.
	hostfs.Info
	// IsFresh means that a later edit could leave Info as it is.
	IsFresh bool
}

// coarsestTime is FAT's.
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

// Manifest says what the far end has, for another process of this same program.
func (o *Original) Manifest() []byte {
	data := binary.LittleEndian.AppendUint64(nil, uint64(len(o.stamps)))
	for name, s := range o.stamps {
		sent, listed := o.sent[name], o.listings[name]
		data, _ = binary.Append(data, binary.LittleEndian, &entry{s, sent.mode, listed.mode, sent.digest, listed.digest, uint16(len(name))}) // its size is fixed
		data = append(data, name...)
	}
	return data
}

// Assume reads a Manifest, so that Send writes only what differs from that. Nothing may follow it until Send has.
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
		if o.stamps[string(name)] = e.Stamp; e.Mode != 0 {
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

// Repeat returns an Original that sends only what a Manifest lists, and only if that has not changed since.
// Its mounts may be old by now, and a newer file may be one that a plan would hide.
func Repeat(places Places, manifest []byte) (*Original, error) {
	earlier, o := newOriginal(places, nil), newOriginal(places, nil)
	err := earlier.Assume(bytes.NewReader(manifest))
	o.only = earlier.stamps
	return o, err
}

// cameBack notes what the far end holds after a step, whether or not the host takes that.
func (o *Original) cameBack(s step) {
	o.forget(s.path)
	if s.to.exists() {
		o.sent[s.path], o.stamps[s.path] = s.to, stamp{Info: hostfs.Info{Modified: s.modified, Size: s.size}}
	}
}

// contest notes that the far end lacks what was sent. So a step from there is contested, and the path is sent again.
func (o *Original) contest(name string) {
	if was := o.sent[name]; was.exists() {
		o.forget(name)
		o.sent[name], o.stamps[name] = state{was.mode, [sha256.Size]byte{1}}, stamp{} // no path has that digest
	}
}

func (o *Original) forget(name string) {
	delete(o.sent, name)
	delete(o.stamps, name)
	delete(o.listings, name)
}
