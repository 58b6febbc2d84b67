package httpapi

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// This file knows the usual ways in which JSON APIs word an outcome. Each test
// errs towards "it may have happened", which neither reports a document as sent
// nor frees its number.

// Names and values are matched in the spelling that plain gives them.
var (
	errorName   = regexp.MustCompile(`^(has|is)?(errors?|fault|failure|failed|exception)(code|message|msg|description|reason)?s?$`)
	flagName    = regexp.MustCompile(`^(is)?(ok|success|successful|succeeded|accepted)$`)
	statusName  = regexp.MustCompile(`^(status|state|result|outcome|estado|resultado|code|(status|result|response)code)$`)
	wrapperName = regexp.MustCompile(`^(data|result|response|meta|status|invoice|document)$`)
	subjectName = regexp.MustCompile(`^((document|invoice|doc|order|transaction|external|tracking|consecutive)?(id|uuid|number|reference)|document|invoice|clave)$`)

	noError     = regexp.MustCompile(`^(|null|false|0+|\[\]|\{\}|none|ok|success)$`)
	failureWord = regexp.MustCompile(`^([45]\d\d|false|ko|nok|notok|unsuccessful|not(accepted|sent|created|processed|issued))$|error|fail|reject|refused|declined|denied|invalid|unauthori|forbidden|notfound|unavailable|maintenance|rechazad|fallid`)
	// A step may well ask for one of these, but a document in them is not filed.
	unfiledWord = regexp.MustCompile(`^(cancell?ed|void(ed)?|draft|anulad[oa]|borrador)$`)
	successWord = regexp.MustCompile(`^(true|ok|success|succeeded|created|accepted|received|queued|pending|processing|sent|issued|done|completed)$`)
)

var punctuation = strings.NewReplacer("_", "", "-", "", `"`, "", " ", "", "\t", "", "\r", "", "\n", "")

// plain makes one spelling of errorCode, error_code and "Error Code".
func plain(text string) string { return punctuation.Replace(strings.ToLower(text)) }

// Failed reports whether the body says that the request failed, whatever the
// status is: it has an error, a false success or ok, or a status such as
// "failed" or 500, at its top or in a wrapper such as data.
func (r *Reply) Failed() bool {
	return strings.Contains(r.Header.Get("Content-Type"), "problem+json") || r.anyMember(func(name, value string) bool {
		switch {
		case errorName.MatchString(name):
			return !noError.MatchString(value)
		case flagName.MatchString(name):
			return value == "false" || value == "0" || value == "no"
		}
		return statusName.MatchString(name) && !strings.ContainsAny(value, "{[") && failureWord.MatchString(value)
	})
}

// confirms reports whether the body names what was made, or says that it was.
// A gateway's greeting or a login page in JSON does neither.
func (r *Reply) confirms() bool {
	return r.anyMember(func(name, value string) bool {
		if flagName.MatchString(name) || statusName.MatchString(name) {
			return successWord.MatchString(value)
		}
		return subjectName.MatchString(name) && value != "" && value != "null" && value != "0"
	})
}

// complains reports whether the body has a message that is worded as a failure.
func (r *Reply) complains() bool {
	return r.anyMember(func(name, value string) bool {
		return (name == "message" || name == "mensaje") && failureWord.MatchString(value)
	})
}

// unfiled reports whether the body gives a document a status in which it has not issued.
func (r *Reply) unfiled() bool {
	return r.anyMember(func(name, value string) bool { return statusName.MatchString(name) && unfiledWord.MatchString(value) })
}

// anyMember tests the members of the body, or of the first object in a list,
// and of the wrappers in it.
func (r *Reply) anyMember(test func(name, value string) bool) bool {
	var search func(o Object, depth int) bool
	search = func(o Object, depth int) bool {
		for name, value := range o {
			if test(plain(name), plain(string(value))) || depth > 0 && wrapperName.MatchString(plain(name)) && search(o.Object(name), depth-1) {
				return true
			}
		}
		return false
	}
	return search(firstObject(r.Body), 2)
}

const (
	subject = `(key|request|token|document|invoice|number|llave|clave|solicitud|comprobante)`
	repeat  = `(duplica|re-?used|conflict|already.(been.|in.)?(use|exist|taken|seen|processed|submitted|received|sent)|used.(before|with|for)|previously|` +
		`ya.(existe|fue|ha.sido)|(other|different).(param|body|payload|request))`
)

var (
	repeatWords = regexp.MustCompile(`(?i)idempot|"(duplicated?|already.(exists|processed|submitted|received))\.?"|` + subject + `[^"]{0,60}` + repeat + `|` + repeat + `[^"]{0,20}` + subject)
	// The draft's 409 is a request in flight, but some APIs give it for a changed one.
	changedWords = regexp.MustCompile(`(?i)mismatch|not.match|re-?used|(other|different|same).(param|body|payload)|different.request`)
)

// words returns the body without the names of its own members, one of which
// may only echo the key.
func (r *Reply) words() []byte {
	top := r.Object()
	if top == nil {
		return r.Body
	}
	var values [][]byte
	for _, name := range slices.Sorted(maps.Keys(top)) {
		values = append(values, top[name])
	}
	return bytes.Join(values, []byte(`""`))
}

// speaksOfRepeat reports whether the body mentions the idempotency key, or says
// that the request or its document has been seen before.
func (r *Reply) speaksOfRepeat() bool {
	isPage := !json.Valid(r.Body) && bytes.Contains(bytes.ToLower(r.Body), []byte("<html"))
	return !isPage && repeatWords.Match(r.words())
}
