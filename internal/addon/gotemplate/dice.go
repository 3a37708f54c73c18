package gotemplate

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"text/template"

	"github.com/google/uuid"
)

// dice replaces Sprig's random functions. It draws from a cryptographic stream
// that the run's seed and the file's name decide, so every pass gets the same.
type dice struct {
	run    *Run
	file   string
	stream *rand.ChaCha8
}

func (d *dice) functions() template.FuncMap {
	const digits, letters = "0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	return template.FuncMap{
		"randAlpha":    d.text(letters),
		"randNumeric":  d.text(digits),
		"randAlphaNum": d.text(digits + letters),
		"randAscii":    d.text(digits + letters + " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"),
		"randBytes":    func(count int) string { return base64.StdEncoding.EncodeToString(d.bytes(count)) },
		"randInt":      func(from, below int) int { return from + rand.New(d.source()).IntN(below-from) },
		"uuidv4":       func() string { return uuid.Must(uuid.NewRandomFromReader(d.source())).String() },
		"shuffle": func(text string) string {
			runes := []rune(text)
			rand.New(d.source()).Shuffle(len(runes), func(i, j int) { runes[i], runes[j] = runes[j], runes[i] })
			return string(runes)
		},
		"encryptAES":    d.encrypt,
		"genPrivateKey": d.privateKey,
		"genCA": func(name string, days int) (certificate, error) {
			return d.issue(name, nil, nil, days, nil, true)
		},
		"genSelfSignedCert": func(name string, ips, hosts []any, days int) (certificate, error) {
			return d.issue(name, ips, hosts, days, nil, false)
		},
		"genSignedCert": func(name string, ips, hosts []any, days int, ca certificate) (certificate, error) {
			return d.issue(name, ips, hosts, days, &ca, false)
		},
	}
}

// source panics without a seed, which text/template turns into the error of the function that was called.
func (d *dice) source() *rand.ChaCha8 {
	if len(d.run.Seed) == 0 {
		panic(errors.New("the add-on has no seed for random values"))
	}
	if d.stream == nil {
		key := hmac.New(sha256.New, d.run.Seed)
		key.Write([]byte(d.file))
		d.stream, d.run.Varied = rand.NewChaCha8([32]byte(key.Sum(nil))), true
	}
	return d.stream
}

func (d *dice) bytes(count int) []byte {
	drawn := make([]byte, count)
	_, _ = d.source().Read(drawn) // It never fails.
	return drawn
}

func (d *dice) text(alphabet string) func(int) string {
	return func(count int) string {
		text, random := make([]byte, max(count, 0)), rand.New(d.source())
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
}

// encrypt makes what Sprig's decryptAES reads. The vector depends on the text, so that two texts never share one.
func (d *dice) encrypt(password, text string) (string, error) {
	if text == "" {
		return "", nil
	}
	var key [32]byte
	copy(key[:], password)
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return "", err
	}
	vector := hmac.New(sha256.New, d.bytes(sha256.Size))
	vector.Write([]byte(text))
	padding := aes.BlockSize - len(text)%aes.BlockSize
	sealed := append(append(vector.Sum(nil)[:aes.BlockSize], text...), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCBCEncrypter(block, sealed[:aes.BlockSize]).CryptBlocks(sealed[aes.BlockSize:], sealed[aes.BlockSize:])
	return base64.StdEncoding.EncodeToString(sealed), nil
}
