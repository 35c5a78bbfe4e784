// Package keystore reads the trusted certificates in Java's key stores, and writes a store that every Java reads.
// It never returns a private key, or the certificates that belong to one.
package keystore

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // the format's own checksum
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"strconv"
	"strings"
)

// Stores is a layout.KeyStores.
type Stores struct{}

// The constants of the JKS format.
const (
	jksHeader    = "\xfe\xed\xfe\xed\x00\x00\x00\x02"
	keyEntry     = 1
	trustedEntry = 2
	// checksumPrefix is Java's default password in UTF-16, and the format's salt.
	checksumPrefix = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
)

// Store returns a JKS store with the certificates in PEM text.
func (Stores) Store(roots string) string {
	appendText := func(out []byte, text string) []byte {
		return append(binary.BigEndian.AppendUint16(out, uint16(len(text))), text...)
	}
	out := append(make([]byte, 0, len(roots)), jksHeader+"\x00\x00\x00\x00"...)
	count := uint32(0)
	for block, rest := pem.Decode([]byte(roots)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		out = binary.BigEndian.AppendUint32(out, trustedEntry)
		out = appendText(out, "root-"+strconv.Itoa(int(count)))
		out = binary.BigEndian.AppendUint64(out, 0) // when it was added
		out = appendText(out, "X.509")
		out = binary.BigEndian.AppendUint32(out, uint32(len(block.Bytes)))
		out = append(out, block.Bytes...)
	}
	binary.BigEndian.PutUint32(out[len(jksHeader):], count)
	sum := sha1.New() //nolint:gosec // see the import
	sum.Write([]byte(checksumPrefix))
	sum.Write(out)
	return string(sum.Sum(out))
}

// Roots returns the trusted certificates of a JKS store, or of a PKCS #12 store with no password, as PEM.
func (Stores) Roots(store []byte) string {
	var certificates [][]byte
	if entries, isJKS := bytes.CutPrefix(store, []byte(jksHeader)); isJKS {
		certificates = readJKS(entries)
	} else {
		certificates = readPKCS12(store)
	}
	var out strings.Builder
	for _, der := range certificates {
		_ = pem.Encode(&out, &pem.Block{Type: "CERTIFICATE", Bytes: der}) // a Builder does not fail
	}
	return out.String()
}

// reader takes fields from the front of a JKS store. Past the end it yields zeros.
type reader struct {
	rest    []byte
	isShort bool
}

func (r *reader) take(size uint64) (field []byte) {
	if size > uint64(len(r.rest)) {
		r.isShort = true
		return nil
	}
	field, r.rest = r.rest[:size], r.rest[size:]
	return field
}

func (r *reader) number(size uint64) (value uint64) {
	for _, b := range r.take(size) {
		value = value<<8 | uint64(b)
	}
	return value
}

// field takes a length of that size, and then as many bytes.
func (r *reader) field(lengthSize uint64) []byte { return r.take(r.number(lengthSize)) }

func (r *reader) certificate() []byte {
	r.field(2) // its type
	return r.field(4)
}

func readJKS(data []byte) (certificates [][]byte) {
	r := reader{rest: data}
	for count := r.number(4); count > 0; count-- {
		kind := r.number(4)
		r.field(2) // the alias
		r.take(8)  // the date
		switch kind {
		case trustedEntry:
			certificates = append(certificates, r.certificate())
		case keyEntry:
			r.field(4)
			for chain := r.number(4); chain > 0 && !r.isShort; chain-- {
				r.certificate()
			}
		default:
			return nil
		}
		if r.isShort {
			return nil
		}
	}
	return certificates
}

// The structures of PKCS #12, from RFC 7292.
type (
	contentInfo struct {
		Type    asn1.ObjectIdentifier
		Content asn1.RawValue `asn1:"tag:0"`
	}
	safeBag struct {
		Type       asn1.ObjectIdentifier
		Value      asn1.RawValue `asn1:"tag:0"`
		Attributes []struct {
			Type   asn1.ObjectIdentifier
			Values asn1.RawValue
		} `asn1:"set,optional"`
	}
)

const (
	certificateBag = "1.2.840.113549.1.12.10.1.3"
	// trustedUsage is the attribute by which Java marks a root.
	trustedUsage = "2.16.840.1.113894.746875.1.1"
)

func decode(der []byte, into any) bool {
	_, err := asn1.Unmarshal(der, into)
	return err == nil
}

// octets returns the content, or nil if that is encrypted.
func (c contentInfo) octets() (content []byte) {
	decode(c.Content.Bytes, &content)
	return content
}

func readPKCS12(data []byte) (certificates [][]byte) {
	var store struct {
		Version int
		Safe    contentInfo
	}
	var parts []contentInfo
	if !decode(data, &store) || !decode(store.Safe.octets(), &parts) {
		return nil
	}
	for _, part := range parts {
		var bags []safeBag
		decode(part.octets(), &bags)
		for _, bag := range bags {
			var certificate contentInfo // which has the same shape
			if bag.isRoot() && decode(bag.Value.Bytes, &certificate) {
				certificates = append(certificates, certificate.octets())
			}
		}
	}
	return certificates
}

func (b safeBag) isRoot() bool {
	for _, attribute := range b.Attributes {
		if attribute.Type.String() == trustedUsage {
			return b.Type.String() == certificateBag
		}
	}
	return false
}
