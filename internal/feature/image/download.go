package image

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const maxDownload = 1 << 30

func newClient(roots *x509.CertPool) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.ResponseHeaderTimeout = &tls.Config{RootCAs: roots}, 2*time.Minute
	return &http.Client{Transport: transport, Timeout: 30 * time.Minute}
}

func below(top, name string) string {
	return strings.TrimSuffix(top, "/") + "/" + strings.ReplaceAll((&url.URL{Path: name}).EscapedPath(), "+", "%2B")
}

var errNotFound = errors.New("the server does not have it")

// get gives use the body of an answer of 200. It asks again if the server is busy, as Debian's snapshots often are.
func (b *builder) get(address string, use func(io.Reader) error) error {
	const tries = 4
	for try := 1; ; try++ {
		request, err := http.NewRequestWithContext(b.ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := b.client.Do(request)
		if err != nil {
			return err
		}
		switch status := response.StatusCode; status {
		case http.StatusOK:
			err = use(response.Body)
		case http.StatusNotFound:
			err = errNotFound
		default:
			err = fmt.Errorf("the server answers %d", status)
		}
		if _ = response.Body.Close(); err == nil {
			return nil
		} else if isBusy := response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= 500; try == tries || (!isBusy && !errors.Is(err, io.ErrUnexpectedEOF)) {
			return fmt.Errorf("%s: %w", address, err)
		}
		select {
		case <-time.After(time.Duration(try*try) * time.Second):
		case <-b.ctx.Done():
		}
	}
}

func save(name string, from io.Reader) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(from, maxDownload+1))
	if size > maxDownload {
		err = errors.New("it is over the limit of 1 GiB")
	}
	return cmp.Or(err, file.Close())
}

// hashOf returns nil for a file that cannot be read.
func hashOf(name string, hash hash.Hash) []byte {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

func sha256Of(name string) string { return fmt.Sprintf("%x", hashOf(name, sha256.New())) }

// download is a file to put in the context.
type download struct {
	release
	url, name string
}

func (b *builder) download(d download) error {
	cached, name := b.cache+"/"+d.SHA256, b.work+"/"+d.name
	if sha256Of(cached) == d.SHA256 {
		return os.Link(cached, name)
	} else if err := b.get(d.url, func(body io.Reader) error { return save(name, body) }); err != nil {
		return err
	} else if got := sha256Of(name); got != d.SHA256 {
		return fmt.Errorf("%s has the SHA-256 %s, and should have %s; the mirror is damaged, or has been tampered with", d.url, got, d.SHA256)
	}
	_ = os.Remove(cached)
	_ = os.Link(name, cached) // without it the file is only fetched again
	return nil
}

func (b *builder) downloadAll(all []download) (failure error) {
	const atOnce = 4
	var mu sync.Mutex
	var workers sync.WaitGroup
	next, done, told := 0, 0, time.Now()
	for range atOnce {
		workers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for next < len(all) && failure == nil {
				d := all[next]
				next++
				mu.Unlock()
				err := b.download(d)
				mu.Lock()
				if failure, done = cmp.Or(failure, err), done+1; failure == nil && (time.Since(told) > 2*time.Second || done == len(all)) {
					told = time.Now()
					b.say("  %d of %d files", done, len(all))
				}
			}
		})
	}
	workers.Wait()
	return failure
}

// prune keeps the files of this image alone.
func (b *builder) prune() {
	entries, _, _ := hostfs.List(b.cache, 0)
	kept := b.releases()
	for _, entry := range entries {
		if name := entry.Name(); isSHA256(name) && !slices.ContainsFunc(kept, func(r release) bool { return r.SHA256 == name }) {
			_ = os.Remove(b.cache + "/" + name)
		}
	}
}
