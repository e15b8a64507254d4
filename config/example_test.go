package config

import "testing"

func TestExampleLoads(t *testing.T) {
	c, err := Load("../config.example.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if c.Primary.Password != "change me" || len(c.Accounts) != 1 || c.HTTPListen != "127.0.0.1:9307" {
		t.Errorf("got %+v", c)
	}
}
