"""What each Meta-World task asks for, in sentences that a language model wrote."""

_OPENINGS = ("{}", "please {}", "use the gripper to {}")

# Two phrasings of each task.
_PHRASES = {
    "assembly": ("put the ring over the peg", "lift the nut and fit it onto the post"),
    "basketball": ("drop the ball through the hoop", "carry the basketball to the basket"),
    "bin-picking": ("move the cube to the other bin", "take the block from one bin to the next"),
    "box-close": ("put the lid on the box", "cover the open box with its top"),
    "button-press": ("press the button in from the front", "push the button sideways"),
    "button-press-topdown": ("press the button down", "push the button from above"),
    "button-press-topdown-wall": (
        "go over the wall and press the button down",
        "push the button behind the wall from above",
    ),
    "button-press-wall": (
        "go round the wall and press the button in",
        "push the button behind the wall sideways",
    ),
    "coffee-button": ("press the coffee machine's button", "switch on the coffee maker"),
    "coffee-pull": ("pull the mug away from the machine", "take the cup out of the coffee maker"),
    "coffee-push": ("push the mug under the machine", "slide the cup into the coffee maker"),
    "dial-turn": ("turn the dial", "rotate the knob by half a turn"),
    "disassemble": ("lift the ring off the peg", "take the nut off its post"),
    "door-close": ("close the door", "swing the door shut"),
    "door-lock": ("lock the door", "turn the door's latch to locked"),
    "door-open": ("open the door", "swing the door open by its handle"),
    "door-unlock": ("unlock the door", "turn the door's latch to unlocked"),
    "drawer-close": ("close the drawer", "push the drawer shut"),
    "drawer-open": ("open the drawer", "pull the drawer out"),
    "faucet-close": ("turn the tap off", "close the faucet"),
    "faucet-open": ("turn the tap on", "open the faucet"),
    "hammer": ("hammer in the nail", "pick up the hammer and hit the nail"),
    "hand-insert": ("put the block down into the hole", "lower the cube into the table's opening"),
    "handle-press": ("press the handle down", "push down the handle that faces you"),
    "handle-press-side": ("press the sideways handle down", "push down the handle at the side"),
    "handle-pull": ("pull the handle up", "raise the handle that faces you"),
    "handle-pull-side": ("pull the sideways handle up", "raise the handle at the side"),
    "lever-pull": ("pull the lever up", "raise the lever by a quarter turn"),
    "peg-insert-side": ("insert the peg into the hole", "slide the rod into the side of the box"),
    "peg-unplug-side": ("unplug the peg", "pull the plug out of the side of the box"),
    "pick-out-of-hole": ("lift the puck out of the hole", "take the puck from the pit to the goal"),
    "pick-place": ("pick up the puck and carry it to the goal", "lift the puck to the marker"),
    "pick-place-wall": (
        "carry the puck over the wall to the goal",
        "lift the puck past the wall to the marker",
    ),
    "plate-slide": ("slide the plate into the net", "push the plate forward into the goal"),
    "plate-slide-back": ("slide the plate out of the net", "pull the plate back from the goal"),
    "plate-slide-back-side": (
        "slide the plate sideways out of the net",
        "pull the plate out of the goal at the side",
    ),
    "plate-slide-side": (
        "slide the plate sideways into the net",
        "push the plate into the goal at the side",
    ),
    "push": ("push the puck to the goal", "slide the puck along the table to the marker"),
    "push-back": ("pull the block back to the goal", "slide the block back toward the robot"),
    "push-wall": ("push the puck round the wall", "slide the puck past the wall to the marker"),
    "reach": ("reach the goal", "move the hand to the marker"),
    "reach-wall": ("reach the goal behind the wall", "move the hand over the wall to the marker"),
    "shelf-place": ("put the block on the shelf", "lift the block into the rack"),
    "soccer": ("push the ball into the net", "score a goal with the football"),
    "stick-pull": ("pull the jug with the stick", "hook the flask with the rod and draw it in"),
    "stick-push": ("push the jug with the stick", "shove the flask away with the rod"),
    "sweep": ("sweep the block off the table", "brush the cube to the table's edge"),
    "sweep-into": ("sweep the block into the hole", "brush the cube into the table's opening"),
    "window-close": ("close the window", "slide the window shut"),
    "window-open": ("open the window", "slide the window open"),
}


def wordings_of(task: str) -> list[str]:
    phrases = _PHRASES.get(task.removesuffix("-v3"), ())
    return [opening.format(phrase) for opening in _OPENINGS for phrase in phrases]
