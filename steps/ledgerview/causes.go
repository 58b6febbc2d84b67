package ledgerview

import "github.com/folio/folio/saga/console"

// causes explains the codes with which the steps and the providers park a run.
func causes() map[string]console.Cause {
	const compare = "Find it at the provider and compare. If it is this document, settle the step as having happened; " +
		"if not, cancel the run, settle the step as not having happened, and issue a revision."
	all := map[string]console.Cause{}
	for _, c := range [][4]string{
		{"credentials_refused", "The provider refused the credentials",
			"The API key or token was turned down, or its account is blocked. That says nothing about the document.",
			"Renew the credentials or restore the account, then retry."},
		{"route_refused", "The provider's address is wrong",
			"The request was turned away before the provider read the document.",
			"Check the base URL, the route and any proxy, then retry."},
		{"unrecognised_reply", "The reply was not the provider's",
			"Something answered in the provider's place, such as a proxy or a login page, so the document may have arrived.",
			"Read the reply and fix what stands in between, then retry, or look the document up and settle the step."},
		{"bad_request", "The request could not be built",
			"A setting of the provider is missing or wrong, so this attempt sent nothing.",
			"Correct what the error names; deploy, then retry."},
		{"lookup_refused", "The provider refused a look-up",
			"The provider would not say what it holds for this document.",
			"Read the reply and fix its cause, then retry, or look the document up yourself and settle the step."},
		{"duplicate_consecutive", "The provider already has this number",
			"It holds a document with this number, which may be this one or another sale's.", compare},
		{"already_received", "The authority already has this clave",
			"It holds a document with this clave, which may be this one or another.", compare},
		{"idempotency_key_reused", "The key was used for something else",
			"The provider knows this key with another body or route.", compare},
		{"clave_mismatch", "The reply names another clave",
			"The provider answered about a document that is not this one.", compare},
		{"number_mismatch", "The reply names another number",
			"The provider, or a settlement, gave the document a number that is not its own. Neither was overwritten.",
			compare + " If a settlement gave the number, retry to go on."},
		{"provider_changed", "The document was made for another provider",
			"A deploy changed the step's provider after the document was frozen, and its bytes go to no other.",
			"Restore the provider and retry. Or cancel the run, settle the step if it is in doubt, and issue a revision."},
		{"number_repeated", "The series has printed this number before",
			"Its Format gives this counter the text of another number, so nothing was sent.",
			"Correct Series.Format, or set RepeatYearly if each year may repeat the last one's numbers; deploy, then retry."},
		{"foreign_document", "Another document has this identity",
			"A look-up found a different document under this one's number, clave or key. It was not adopted.",
			"Find what else issues in this series and stop it. Then cancel the run, settle the step as not having happened, " +
				"seed the series past the provider's numbers, and issue a revision."},
		{"certificate_invalid", "The signing certificate is not valid",
			"It has expired or is not valid yet, so nothing is signed or sent with it.",
			"Install a valid certificate; deploy, then retry."},
		{"bad_clave", "The clave could not be made",
			"The issuer's id or the number does not fit a clave, so nothing was sent.",
			"Correct what the error names; deploy, then retry."},
		{"series_exhausted", "The series has run out of numbers",
			"Its last authorised number has been used, so this document has none.",
			"Have the range extended and raise Series.Last; deploy, then retry."},
		{"verdict_overdue", "The verdict is overdue",
			"The provider holds the document, but no verdict has come in the time allowed.",
			"Check the webhook and retry to ask again, or look the verdict up and settle the step with it."},
		{"number_unexplained", "An earlier number is unexplained",
			"The series is sent in strict order, and the store has no document for a number before this one.",
			"Open the audit of the series, restore the missing rows from a backup, then retry."},
	} {
		all[c[0]] = console.Cause{Title: c[1], Meaning: c[2], Advice: c[3]}
	}
	return all
}

// results says what to settle each step with.
func results() map[string]string {
	const receipt = `{"id": "…"} with the provider's id, or {} if it has none. Add "number" and "clave" if the provider assigned them.`
	return map[string]string{
		"submit": receipt, "credit-note": receipt, "receiver-message": receipt, "send-annulment": receipt,
		"await-verdict": `{"status": "accepted"}, or {"status": "rejected", "reason": "…"}.`,
	}
}
