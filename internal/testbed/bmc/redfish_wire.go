package bmc

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
)

var allowedResets = slices.Sorted(maps.Keys(resetTypes))

type link struct {
	URI string `json:"@odata.id"`
}

type serviceRoot struct {
	link
	RedfishVersion string
	Systems        link
	Links          map[string]link
}

type collection struct {
	link
	Count   int `json:"Members@odata.count"`
	Members []link
}

type computerSystem struct {
	link
	ID         string `json:"Id"`
	Name       string
	UUID       string
	PowerState string
	Actions    map[string]resetAction
}

type resetAction struct {
	Target  string   `json:"target"`
	Allowed []string `json:"ResetType@Redfish.AllowableValues"`
}

type failure struct {
	Error struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

func reply[T link | serviceRoot | collection | computerSystem | failure](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have been killed
}

func refuse(w http.ResponseWriter, status int, message string) {
	var f failure
	f.Error.Code, f.Error.Message = "Base.1.0.GeneralError", message
	reply(w, status, f)
}
