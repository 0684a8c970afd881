package inspect

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
)

// askForPlainAnswer takes out of a request whatever would have the answer come
// in a form that cannot be searched for secrets.
func askForPlainAnswer(out *http.Request) {
	out.Header.Del("Sec-WebSocket-Extensions")
	out.Header.Del("Grpc-Accept-Encoding")
	if accepted := out.Header.Values("Accept-Encoding"); accepted != nil {
		choice := "identity"
		// A range of a compressed body cannot be unpacked.
		if strings.Contains(strings.Join(accepted, ","), "gzip") && out.Header.Get("Range") == "" {
			choice = "gzip"
		}
		out.Header.Set("Accept-Encoding", choice)
	}
	// Some servers answer HEAD with a body, which net/http would write to the
	// standard logger if it found it on a connection that it kept.
	out.Close = out.Close || out.Method == http.MethodHead
}

// concealResponse puts stand-ins in the place of secrets throughout a response.
func (x *exchange) concealResponse(response *http.Response) error {
	header := response.Header
	x.concealHeader(header)
	x.concealHeader(response.Trailer)
	response.Status = http.StatusText(response.StatusCode)
	if response.StatusCode == http.StatusSwitchingProtocols {
		socket, ok := response.Body.(io.ReadWriteCloser)
		if !ok || header.Get("Sec-WebSocket-Extensions") != "" {
			return x.refuse(http.StatusBadGateway, "the server opened a WebSocket that cannot be searched for secrets")
		}
		response.Body = newConcealedSocket(socket, x.conceal)
		return nil
	}
	if x.request.Method == http.MethodHead || response.StatusCode == http.StatusNotModified || response.ContentLength == 0 {
		response.Body = &concealedBody{Reader: http.NoBody, Closer: response.Body, x: x, response: response}
		return nil
	}
	body, unpacked := io.Reader(response.Body), false
	switch strings.ToLower(strings.Join(header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip", "x-gzip":
		body, unpacked = &lazyReader{open: openGzip, src: body}, true
	case "deflate":
		body, unpacked = io.MultiReader(&lazyReader{open: openDeflate, src: body}, &lazyReader{open: skipRest, src: body}), true
	default:
		return x.refuse(http.StatusBadGateway, "the answer has a Content-Encoding that cannot be searched for secrets")
	}
	if unpacked {
		maps.DeleteFunc(header, describesPackedBody)
		maps.DeleteFunc(response.Trailer, describesPackedBody)
	}
	if isGRPC(header) {
		body = &grpcReader{src: body, conceal: x.conceal}
	} else {
		body = x.conceal.Reader(body)
	}
	if unpacked || !x.conceal.KeepsLength() {
		header.Del("Content-Length")
		response.ContentLength = -1
	}
	response.Body = &concealedBody{Reader: body, Closer: response.Body, x: x, response: response, unpacked: unpacked}
	return nil
}

// describesPackedBody knows the headers that are wrong once a body is unpacked. The
// cloud SDKs verify their checksums, and fail the download.
func describesPackedBody(name string, _ []string) bool {
	switch name = strings.ToLower(name); name {
	case "content-encoding", "content-md5", "content-digest", "repr-digest", "digest",
		"x-amz-crc32", "x-goog-hash", "x-ms-content-crc64", "x-ms-blob-content-md5":
		return true
	}
	return strings.HasPrefix(name, "x-amz-checksum-")
}

func (x *exchange) concealHeader(header http.Header) {
	for name, values := range header {
		if x.namesSecret(name) {
			delete(header, name)
		} else if name != "Content-Length" {
			for i := range values {
				values[i] = x.conceal.Replace(values[i])
			}
		}
	}
}

// namesSecret ignores letter case, which net/http changes in a header's name.
func (x *exchange) namesSecret(name string) bool {
	name = strings.ToLower(name)
	for _, swap := range x.swaps {
		if len(swap.Old) >= mask.Distinctive && strings.Contains(name, strings.ToLower(swap.Old)) {
			return true
		}
	}
	return false
}

// concealedBody deals with the trailers, which are there once it is closed.
type concealedBody struct {
	io.Reader
	io.Closer
	x        *exchange
	response *http.Response
	unpacked bool
}

func (b *concealedBody) Close() error {
	err := b.Closer.Close()
	b.x.concealHeader(b.response.Trailer)
	if b.unpacked {
		maps.DeleteFunc(b.response.Trailer, describesPackedBody)
	}
	return err
}

// lazyReader lets the head of a response through before its body has begun.
type lazyReader struct {
	open func(io.Reader) (io.Reader, error)
	src  io.Reader
}

func (r *lazyReader) Read(p []byte) (int, error) {
	if r.open != nil {
		opened, err := r.open(r.src)
		if err != nil {
			return 0, err
		}
		r.open, r.src = nil, opened
	}
	return r.src.Read(p)
}

func openGzip(src io.Reader) (io.Reader, error) { return gzip.NewReader(src) }

// skipRest reads on to the trailers, which a decompressor stops short of.
func skipRest(src io.Reader) (io.Reader, error) {
	_, err := io.Copy(io.Discard, src)
	return http.NoBody, err
}

// openDeflate takes the zlib wrapping as optional, as browsers do.
func openDeflate(src io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(src)
	head, err := buffered.Peek(2)
	if err != nil {
		return nil, err
	}
	if head[0]&0x0f == 8 && binary.BigEndian.Uint16(head)%31 == 0 {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

func isGRPC(header http.Header) bool {
	kind := header.Get("Content-Type")
	return kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")
}

// grpcReader conceals message by message. In a plain stream a message that
// ends as a secret begins would wait for the next, which may be waiting for it.
type grpcReader struct {
	src     io.Reader
	conceal *mask.Replacer
	message io.Reader // the rest of the current one, with its head
}

func (r *grpcReader) Read(p []byte) (int, error) {
	if r.message == nil {
		head := make([]byte, 5) // a flag for compression, and the length
		if _, err := io.ReadFull(r.src, head); err != nil {
			return 0, err
		}
		if head[0] != 0 {
			return 0, errors.New("a compressed gRPC message cannot be searched for secrets")
		}
		content := &exactReader{r.src, uint64(binary.BigEndian.Uint32(head[1:]))}
		r.message = io.MultiReader(strings.NewReader(string(head)), r.conceal.Reader(content))
	}
	n, err := r.message.Read(p)
	if errors.Is(err, io.EOF) {
		r.message, err = nil, nil
	}
	return n, err
}

// exactReader is io.LimitedReader for which an early end is an error.
type exactReader struct {
	src  io.Reader
	left uint64
}

func (r *exactReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.src.Read(p[:min(uint64(len(p)), r.left)])
	if r.left -= uint64(n); errors.Is(err, io.EOF) && r.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
