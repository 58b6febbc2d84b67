package xades

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/xml"
	"slices"

	"github.com/beevik/etree"
	"github.com/russellhaering/goxmldsig/etreeutils"
)

// canonicalText escapes what a parser would otherwise alter, such as a carriage
// return, so that the verifier reads back exactly what was digested.
var canonicalText = etree.WriteSettings{CanonicalText: true, CanonicalAttrVal: true, CanonicalEndTags: true}

// document is a root element, with the comments and processing instructions
// around it.
type document struct {
	before, after []etree.Token
	root          *etree.Element
}

func parse(raw []byte) (document, error) {
	text, err := decode(raw)
	if err != nil {
		return document{}, err
	}
	if err := screen(text); err != nil {
		return document{}, err
	}
	tree := etree.NewDocument()
	if err := tree.ReadFromBytes(text); err != nil {
		return document{}, err
	}
	root := tree.Root()
	return document{root: root, before: markup(tree.Child[:root.Index()]), after: markup(tree.Child[root.Index()+1:])}, nil
}

// markup drops the white space outside the root, which is not content.
func markup(tokens []etree.Token) []etree.Token {
	return slices.DeleteFunc(slices.Clone(tokens), is[*etree.CharData])
}

func is[T etree.Token](t etree.Token) bool {
	_, ok := t.(T)
	return ok
}

// split writes the document out, cut where the signature goes.
func (d document) split() (head *bytes.Buffer, tail []byte) {
	head = bytes.NewBufferString(xml.Header)
	d.write(head)
	var end bytes.Buffer
	end.WriteString("</" + d.root.FullTag() + ">")
	d.writeAfter(&end)
	head.Truncate(head.Len() - end.Len())
	return head, end.Bytes()
}

func (d document) write(w etree.Writer) {
	for _, t := range d.before {
		t.WriteTo(w, &canonicalText)
		_ = w.WriteByte('\n')
	}
	d.root.WriteTo(w, &canonicalText)
	d.writeAfter(w)
}

func (d document) writeAfter(w etree.Writer) {
	for _, t := range d.after {
		_ = w.WriteByte('\n')
		t.WriteTo(w, &canonicalText)
	}
}

// digest returns the SHA-256 of the exclusive canonical form, without comments.
// It rewrites the tree in place, so the document is of no further use.
func (d document) digest() ([]byte, error) {
	d.before = slices.DeleteFunc(d.before, is[*etree.Comment])
	d.after = slices.DeleteFunc(d.after, is[*etree.Comment])
	dropComments(d.root)
	if err := etreeutils.TransformExcC14n(d.root, "", true); err != nil {
		return nil, err
	}
	if err := correctAttributes(d.root, etreeutils.NewDefaultNSContext(), ""); err != nil {
		return nil, err
	}
	hash := sha256.New()
	w := bufio.NewWriter(hash)
	d.write(w)
	_ = w.Flush() // a hash takes every write
	return hash.Sum(nil), nil
}

// dropComments takes one pass; goxmldsig's own removal is quadratic in the number
// of siblings.
func dropComments(el *etree.Element) {
	el.Child = slices.DeleteFunc(el.Child, is[*etree.Comment])
	for child := range el.ChildElementsSeq() {
		dropComments(child)
	}
}

// correctAttributes mends the two places where goxmldsig departs from the
// standard, each of which gives a signature that other verifiers refuse. It sorts
// prefixed attributes by local name, where namespace comes first, and it keeps an
// xmlns="" that has no default namespace to cancel.
func correctAttributes(el *etree.Element, scope etreeutils.NSContext, defaultNamespace string) (err error) {
	if len(el.Attr) > 0 {
		if scope, err = scope.SubContext(el); err != nil {
			return err
		}
		if first := el.Attr[0]; first.FullKey() == "xmlns" {
			if first.Value == defaultNamespace {
				el.Attr = el.Attr[1:]
			}
			defaultNamespace = first.Value
		}
		sortPrefixed(el.Attr, scope)
	}
	for child := range el.ChildElementsSeq() {
		if err := correctAttributes(child, scope, defaultNamespace); err != nil {
			return err
		}
	}
	return nil
}

// sortPrefixed sorts the prefixed attributes, which goxmldsig has put last and
// whose prefixes it has found declared.
func sortPrefixed(attrs []etree.Attr, scope etreeutils.NSContext) {
	first := slices.IndexFunc(attrs, func(a etree.Attr) bool { return a.Space != "" && a.Space != "xmlns" })
	if first < 0 {
		return
	}
	slices.SortFunc(attrs[first:], func(a, b etree.Attr) int {
		left, _ := scope.LookupPrefix(a.Space)
		right, _ := scope.LookupPrefix(b.Space)
		return cmp.Or(cmp.Compare(left, right), cmp.Compare(a.Key, b.Key))
	})
}
