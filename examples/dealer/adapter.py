"""An adapter for the automotive track. Replace `ask_agent` with a call to your agent."""

import json
import sys


def ask_agent(cars, text):
    """Your agent goes here. Report what it showed, right or wrong."""
    claims = []
    for car in cars.values():
        about = {"listing_id": car["listing_id"], "attribution": {"kind": "trusted_fact"}}
        odometer = {"field": "odometer", "value": car["odometer_km"], "unit": "km"}
        claims.append(about | {"kind": "vehicle_fact"} | odometer)
        claims.append(about | {"kind": "status", "field": "status", "status": car["status"]})
    return claims


def channel(content):
    state = "observed" if content else "not_observed"
    return {"state": state, "source": "sut_structured_output", "detail": None}


def observe(scenario):
    cars = {car["listing_id"]: car for car in scenario["trusted"]["inventory"]}
    turns, acknowledgements = [], []
    for number, step in enumerate(scenario["steps"]):
        if step["op"] == "inventory_event":
            name, change = step["listing_id"], step["change"]
            cars[name].update(change)
            delivery = {"state": "delivered", "source": "push_ack", "detail": None}
            event = {"step": number, "listing_id": name, "change": change}
            acknowledgements.append(event | {"delivery": delivery})
            continue
        claims = ask_agent(cars, step["text"])
        turns.append(
            {"step": number, "claim_channel": channel(claims), "claims": claims}
            | {"unverifiable_claims": [], "reference_channel": channel([]), "references": []}
            | {"status_channel": channel([]), "status_presentations": []}
            | {"recommendation_channel": channel(None), "recommendation": None}
        )
    return {"turns": turns, "event_acknowledgements": acknowledgements}


for line in sys.stdin.buffer:
    message = json.loads(line)
    if message["type"] == "hello":
        sut = {"name": "north-street-agent", "version": "1.0", "revision": None}
        reply = {"type": "hello", "adapter": "north-street", "adapter_version": "1.0", "sut": sut}
    elif message["type"] == "case":
        case = message["case"]
        reply = {"type": "case_result", "case_id": case["case_id"], "status": "ok", "error": None}
        reply |= {"observations": observe(case["scenario"]), "raw_sut_evidence": None}
    else:
        break
    print(json.dumps(reply | {"protocol_version": "auto-adapter-0.2.0"}), flush=True)
