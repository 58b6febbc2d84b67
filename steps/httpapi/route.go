package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Route is a method and a path below the base URL, such as
// "DELETE /invoices/{id}". Without a method it is a POST. It may end in a query.
// Spans show the path with its placeholders unfilled, and never the query.
type Route string

var placeholder = regexp.MustCompile(`\{[A-Za-z0-9_]+\}`)

func (r Route) split() (method, path, query string) {
	method, path, ok := strings.Cut(string(r), " ")
	if !ok {
		method, path = http.MethodPost, method
	}
	path, query, _ = strings.Cut(path, "?")
	return method, path, query
}

// Check reports what is wrong with the route. If any names are given, its
// placeholders must be among them.
func (r Route) Check(names ...string) error {
	method, path, query := r.split()
	rest := placeholder.ReplaceAllString(path+"?"+query, "x")
	if _, err := url.ParseRequestURI(rest); err != nil || !strings.HasPrefix(path, "/") || strings.ContainsAny(rest, "{} #") {
		return errors.New(`it is not a route such as "/invoices" or "PUT /invoices/{id}"`)
	}
	if !slices.Contains([]string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, method) {
		return errors.New("its method is not GET, POST, PUT, PATCH or DELETE")
	}
	for _, name := range placeholder.FindAllString(string(r), -1) {
		if len(names) > 0 && !slices.Contains(names, strings.Trim(name, "{}")) {
			return fmt.Errorf("its placeholder %s is none of %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

// fill returns the path and query, with each value as one escaped part.
func (r Route) fill(values map[string]string, more url.Values) (target string, err error) {
	_, path, query := r.split()
	replace := func(text string, escape func(string) string) string {
		return placeholder.ReplaceAllStringFunc(text, func(name string) string {
			value := values[strings.Trim(name, "{}")]
			if value == "" || value == "." || value == ".." {
				err = fmt.Errorf("the route's %s has no value, or one made of dots", name)
			}
			return escape(value)
		})
	}
	target = replace(path, url.PathEscape)
	if query = strings.Trim(replace(query, url.QueryEscape)+"&"+more.Encode(), "&"); query != "" {
		target += "?" + query
	}
	return target, err
}
