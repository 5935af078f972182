"""The English that the grammar knows, as phrases by tag.

Commas separate phrases. Within one, ``a/b`` is either word, ``a?`` is optional, and ``a~`` is a
verb in any regular form. The longest phrase that fits the text wins.
"""

NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_ON, _STOREY = "on/at/of/from?", "floor/storey/story/level"
_WAY, _HAVING = "stairs/staircase/lift/elevator", "with/at/has? the?"

#: Words that shape a description or a route. A tag may carry a value after a colon.
FUNCTION_WORDS = {
    "THE": "the, your",
    "A": "a, an, any, some, whichever, whatever, either, every, all, each, several, many, multiple,"
    " one/any/either/some/all/each/whichever/which of, any one of, a few,"
    " there is/are more than one, a couple/number of, several/many of,"
    " one/any/either of the two/three/four/many",
    "OTHER": "other, another, different, a different/second",
    "THIS": "this, these, those, said, that/the/this very/same",
    "MY": "my, our",
    "POSSESSIVE": "'s",
    "ONE": "one, ones, something, anything, thing, object, item, instance, example",
    "IT": "it, them, itself",
    "ITS": "its",
    "THERE": "there, in/inside/from there, therein, that way, once there,"
    " when/once you get/are there",
    "HERE": "here, in/around here, in the/your current room, in the room where/that? you are in?",
    "STOREY:above": f"from? upstairs, up the? stairs/staircase, the {_WAY} up/upstairs,"
    f" climb~ the? stairs/staircase, {_ON} the/an/a? upper/higher {_STOREY},"
    f" {_ON} the/a/one? next? {_STOREY} above/up, up a/one {_STOREY}",
    "STOREY:below": f"from? downstairs, down the? stairs/staircase, the {_WAY} down/downstairs,"
    f" descend~ the? stairs/staircase, {_ON} the/a? lower {_STOREY},"
    f" {_ON} the/a/one next? {_STOREY} down, {_ON} the/a/one {_STOREY} below, down a/one {_STOREY}",
    "STOREY:same": f"{_ON} this/your same/current? {_STOREY}, {_ON} the same/current {_STOREY}",
    "STOREY:top": f"{_ON} the? top/topmost/uppermost/highest {_STOREY}, in? the? attic",
    "STOREY:bottom": f"{_ON} the? ground/bottom/lowest {_STOREY}, in? the? basement/cellar",
    **{f"STOREY:{k}": f"{_ON} {_STOREY} {k}/{word}" for k, word in enumerate(NUMBERS)},
    # The first floor is the lowest in some countries, and the one above that in others.
    "ORDINAL": f"first/second/third/fourth/fifth {_STOREY}",
    "THAT": "that, which, who, such that, so/as long as, provided/providing that?,"
    " on condition that?, only if",
    "IN": "out? in, inside of?, within, belong~ to/in, in the middle/center/centre/corner/back of,"
    " in a corner of, furnish~, a? part of, share~",
    "OUTSIDE": "outside of?, beyond, out of, elsewhere than in?, not from",
    "ELSEWHERE": "elsewhere, somewhere/anywhere/someplace else",
    "ON": "on, upon, atop, on top of?, on the top/surface of",
    "UNDER": "under, underneath, beneath, below",
    "AT": "at",
    "NEAR": "near to?, next to, beside, by, close to, close by to, alongside,"
    " adjacent to?, adjoin~, neighbor~, neighbour~, against, touch~, flank~, abut~, border~,"
    " around, behind, in front/back of, above, off, next door to, connect~ to/with, attached to,"
    " at/by/to/on the side/foot/end/head of, side by side with?, to/on the left/right of,"
    " near/close/next to? where, in the? immediate/close? vicinity/surroundings of,"
    " left of, in the neighborhood/neighbourhood of, in close? proximity to/of/with,"
    " within arm's/easy? reach of, a/one/few step/steps away? from, close together,"
    " next/close/adjacent to each/one other/another, by its side, at its side, up against,"
    " pulled/pushed/drawn up? to/against, a/within short distance/way/walk away? from/of, hug~,"
    " within touching/reaching distance of, in its vicinity, a stone 's throw away? from",
    "NEAR:robot": "nearby, close by",
    "FAR": "far away? from where?, away from where?, distant from, nowhere near, a long way from",
    "SAME": "in? the? same room/space/area as/with? where?, in its room,"
    " share~ a/the/its/one same? room/space with?,"
    " roommate/roommates of/with, in a/the/one room together/along with?, together with,"
    " in a/the room shared with, in a/the room that? it shares with, in one room,"
    " along with, facing, faces, opposite to/of/from?, across from, co located with,"
    " across the room from, in with,"
    " colocated with, accompanied by, in the company of",
    "APART": "in a? different/separate/another/other room from/than/to",
    "WITH": "with, containing, having, holding, housing, featuring, including, where, wherever,"
    " in which, furnished/equipped/topped with, on/upon/atop which, on top of which, home to,"
    " supporting, bearing",
    "WHOSE_ROOM": "in? whose room",
    "HAS": "has, have, has/have/is got, contain/contains, hold/holds, houses, features, includes,"
    " supports, is where",
    "WITHOUT": "without, lacking, lacks, free of",
    "BOUND:lower": "more/farther/further than, at least, no less/closer/nearer than",
    "BOUND:upper": "less/closer/nearer than, at most, no more/farther/further than",
    "BETWEEN": "in? between",
    "NOT": "not, never, non, neither, no longer, nowhere, none",
    "NO": "no",
    "EXCEPT": "except for?, excluding, excepting, other? than, apart/aside from, besides,"
    " rather than, instead of, as opposed to, save for, barring, with the exception of,"
    " not counting, minus, unless it?, anywhere/somewhere/anyplace but",
    "AVOID": "avoid~, ignore~, skip~, disregard~, exclude, forget about?, never mind,"
    " leave~ out,"
    " rule out, stay/keep out of, steer clear of, not bother with",
    "UNWANTED": "not count/qualify/do/work, excluded, off limits, no good, ruled out,"
    " not the one i/we want/mean/need",
    "RANK:nearest": "nearest, closest, nearer, closer, most nearby, least distant/far,"
    " near/by/beside me/you/us, close/next to me/you/us, as near/close as possible,"
    " handiest, soonest, quickest/easiest/fastest to reach/get to?,"
    f" {_HAVING} shortest/smallest/least/minimum distance, the shortest walk/way/distance away?",
    "RANK:farthest": "farthest/furthest/farther/further away?, most distant/remote/far away?,"
    " remotest, least close/near, the longest way/walk away?, takes the? longest to reach/get to?,"
    " as far away? as possible/feasible, as far away? as you can get?,"
    f" {_HAVING} longest/largest/greatest/maximum distance",
    "RANK:largest": "largest, biggest, larger, bigger, big, large, main, master",
    "RANK:smallest": "smallest, tiniest, smaller, small, little",
    "OF": "of, among, amongst, out of all, from all/among/amongst",
    "FROM": "from, from where",
    "FOR": "for",
    "TO": "to, toward, towards, into, onto, up/over/down/across/on/back/along/off/through to/into,"
    " on over to, as far as, all the way to, until, till, in the direction of, to where",
    "GO": "go~, goes, walk~, drive~, move~, head~, navigate~, proceed~, travel~, roll~, run, come~,"
    " get~, continue~, carry on, keep going/walking/driving/moving, return~, approach~, reach~,"
    " visit~, enter~, step, advance~, take, bring/lead/guide/escort/direct/send me/us over? to,"
    " hurry, make/find/work your/a/the way, make/head/aim for, meet, park, arrive~,"
    " end/wind up, finish, goto, went, set a? course for/to,"
    " the/your/my/our goal/destination/target, watch, use, sit on/in/at,"
    " go/head/walk/drive/move/come/get over, position/place/put yourself, set off/out, hit,"
    " pull up, stand, stay, destination, goal, target, swing/drop by, pop, follow the way/path,"
    " get/go/come/move/drive as near/close as you can, get/come as near/close as possible,"
    " how do/can/would i/we/you get, make a beeline for/to,"
    " off you go, the/your/our next stop/destination/goal",
    "EXPLORE": "explore the? house/home/building/flat/apartment/place/everything?, look around,"
    " map the house/home/building/flat/apartment/place, build/make a map",
    "STOP": "stop~, wait~, halt, come to a stop/halt",
    "FIND": "find~, locate~, look~, search~, seek~ out?, hunt~ down?, track down, show, spot~,"
    " check~ out/on?, point me to, inspect~, see, identify, discover, pick out?, choose, select,"
    " point out,"
    " take/have a look at, look at, want~, need~, would like/love/prefer, mean, am/are after, try,"
    " track, trace, pinpoint, scout out?, investigate, examine, view, get/have eyes on,"
    " where is/are there?, where can/could/do/would i/we/you find",
    "LEAVE": "leave~, exit~, depart~, go~/walk~/drive~/move~/head~/get~/step~/come~ out/outside,"
    " enter/in/into/to the next room",
    "PASS": "pass~ by/through?, past, through, thru, via, by way of, across, cross~, traverse~,"
    " down, along, follow~, cut through/across, go~/walk~/drive~/move~ by/around,"
    " to the end/far/other side/end? of",
    "TURN": "turn~, rotate~, veer~, bear, swing, spin, pivot, face, make, hang, keep",
    "SIDE:left": "on/to the/your left hand? side?",
    "SIDE:right": "on/to the/your right hand? side?",
    "SIDE:ahead": "in front of you, ahead of you",
    "WAY:left": "bearing? left, leftward, leftwards, counterclockwise, anticlockwise,"
    " counter clockwise",
    "WAY:right": "bearing? right, rightward, rightwards, clockwise",
    "WAY:half_left": "slight/slightly/half left, slightly to the/your left",
    "WAY:half_right": "slight/slightly/half right, slightly to the/your right",
    "WAY:ahead": "straight ahead/on/forward?, ahead, forward, forwards, onward, onwards",
    "WAY:back": "turn~/spin/swing yourself? around/round/back/about, u turn, about face/turn,"
    " backward, backwards, back up, reverse, the other/opposite way/direction",
    "UNIT:meter": "m, meter, meters, metre, metres",
    "UNIT:centimeter": "cm, centimeters, centimetres",
    "UNIT:foot": "foot, feet, ft",
    "UNIT:step": "steps, paces",
    "DEGREES": "degree, degrees, deg",
    "THEN": "then, next, after that/this/which, afterward, afterwards, finally, lastly, later,"
    " followed by, subsequently, secondly, thirdly, eventually",
    "NTH:2": "second, 2 nd",
    "NTH:3": "third, 3 rd",
    "NTH:4": "fourth, 4 th",
    "AFTER": "after, once, when, as soon as",
    "BEFORE": "before",
    "AND": "and, plus, as well as, &",
    "OR": "or, nor",
    "BUT": "but, though, although, however, yet",
    "REASON": "so that/i/we, because, since, in order to, as i/we",
    "PERSON": "i, me, we, us, you, u, yourself, the robot, where you/i are/am",
    # They change the meaning in a way that no query can hold, so they are never passed over.
    "UNSUPPORTED": "if, while, last, twice, bring, fetch, forbid~, forbidden, prohibit~, refuse~,"
    " carry, grab, pick up, put, open, close, clean, turn/switch on/off, what, why, how, away",
    "FILLER": "please, pls, plz, kindly, thanks, thank you, thanks/thank you? a lot, cheers, thx,"
    " thanks/thank you? so/very much, in advance, hey, hi, hello, ok, okay, alright, all right,"
    " good morning/afternoon/evening, robot, dejanav, dear, buddy, sorry, excuse me, well, oh, so,"
    " can, could, would, will, shall, should, must, may, might, ought to, do, does, let, let us,"
    " have/has/need/needs/got/ought/supposed/happen/happens/meant to, able to, try to/and,"
    " want/need/like you? to, would like/love you? to, mind, help, help me to?, go ahead and,"
    " is, are, am, be, being, been, there is/are, is/are there, there should/must/will be,"
    " located, situated, placed, positioned, standing, stands, sitting, sits, lying, lies, kept,"
    " found, set, resting, rests, parked, mounted, hanging, hangs, stationed, lives, resides,"
    " based, if you, counts, matters, sat, stood, put in place, tucked away?,"
    " installed, you can/will/would find/see, can be found, to be found, that you can find,"
    " just, only, also, too, now, right now/away, at once, immediately, directly, quickly, slowly,"
    " carefully, asap, simply, really, very, quite, exactly, precisely, actually, definitely,"
    " specifically, namely, again, back, first, firstly, first of all, start~/begin by?, still,"
    " maybe, perhaps, possibly, preferably, ideally, somewhere, anywhere, someplace, instead,"
    " for me/us, for now, if possible, if you can/could/would/will/please/like, if you do not mind,"
    " when/whenever you can, when/if you get/have a/the chance/moment/minute/second/sec/time,"
    " as soon/fast/quickly as possible, as soon/fast/quickly as you can, do me a favor/favour and?,"
    " be so/as? kind/good as/enough to, it would be great/nice/good/helpful/lovely if,"
    " would it be possible to/for, is it possible to/for, wonder~ if/whether, appreciate it? if,"
    " make sure that?, be sure to, ensure that?, your task/job/mission/goal is to?, task, time to,"
    " will/would do, is/are fine/ok/okay/good, in the house/home/building/flat/apartment,"
    " of the house/home/building/flat/apartment, in this house/home/building/flat/apartment,"
    " tell me, do you know, sharp, sharply, slightly, a bit/little bit?, about, roughly,"
    " no matter which, does not matter which one?, any will do, on the floor/wall, side, up, over,"
    " particular, specific, certain, both, currently, usually, how/what about, ever, even,"
    " be grateful/glad/happy/thankful if, i guess/think/believe/suppose, probably, yes, yeah, um,"
    " not any other one?, no other one?, be a dear and?, was, were, hope~ that?,"
    " i/we/they/people keep/put/left/placed, if it is not too much trouble, no rush/hurry,"
    " from where you are, would like/love it if, is? there? any chance that?, by any chance,"
    " do you think/suppose/reckon, as well, ty, has/have been left/put, was/were left/put,"
    " someone/somebody has? left/put/placed",
}

#: Types of room, with spellings beside those of the `Vocabulary`. The empty name is any room.
ROOMS = {
    "": "room, area, space, place",
    "bathroom": "bath/wash/rest/shower/powder room, washroom, ensuite, en suite",
    "bedroom": "bed/sleeping/guest room, bedchamber, sleeping area/quarters,"
    " room where people/you/i/we sleep",
    "dining_room": "dining room/area",
    "garage": "garage",
    "hallway": "hall way, passage, passageway, entryway, foyer, lobby, landing",
    "kitchen": "kitchenette, kitchen area/room, cooking area, room where people/you/i/we cook",
    "laundry_room": "laundry/utility room",
    "living_room": "living/sitting/family/front/drawing/lounge room, livingroom, living area/space,"
    " lounge area, parlor, parlour, den, room where people/you/i/we watch tv/television",
    "office": "home office, study room",
}

#: Phrases that stand for one or several categories, beside those of the `Vocabulary`.
THINGS = {
    "cell_phone": "phone, cellphone, mobile phone, smartphone",
    "chair": "armchair, seat, easy/dining/lounge/desk chair, recliner",
    "chair sofa": "seating, something/somewhere/place to sit on/down?",
    "clothes_dryer": "dryer, tumble dryer",
    "coffee_machine": "coffee maker",
    "counter": "countertop",
    "desk_lamp": "table/bedside/reading lamp",
    "dresser": "drawers, bureau",
    "faucet": "tap",
    "floor_lamp": "standing lamp",
    "floor_lamp desk_lamp ceiling_lamp lamp": "lamp, light",
    "fridge": "icebox, freezer, fridge freezer",
    "laundry_hamper": "hamper, laundry basket",
    "oven": "range, hob",
    "painting": "artwork",
    "pillow": "cushion",
    "plant": "pot/indoor plant, greenery",
    "remote_control": "remote",
    "side_table": "bedside/end/night table",
    "sink": "basin, wash/hand basin",
    "sofa": "loveseat, divan",
    "table": "dinner table",
    "toilet": "loo, wc, lavatory, commode, toilet bowl",
    "trash_can": "trash/garbage/rubbish/waste bin, waste basket, wastebasket, dustbin",
    "tv": "telly, tv/television set/screen, t v, screen, flat screen tv?",
    "wardrobe": "closet, armoire",
    "washing_machine": "washer",
}

#: Further categories: those of ProcTHOR, of COCO's indoor classes, and of Matterport3D's goals.
CATEGORIES = """alarm_clock, aluminum_foil, apple, backpack, banana, baseball_bat, basket_ball,
    bench, blinds, book, boots, bottle, bowl, box, bread, butter_knife, candle, cart, cd,
    ceiling_lamp, clock, cloth, clothes, computer, credit_card, cup, curtain, desktop, dish_sponge,
    dishwasher, dog_bed, dumbbell, egg, fireplace, footstool, fork, garbage_bag, hand_towel, kettle,
    key_chain, keyboard, knife, ladle, laptop, lettuce, light_switch, mirror, monitor, mouse, mug,
    newspaper, ottoman, pan, paper_towel_roll, pen, pencil, pepper_shaker, piano, plate, plunger,
    pot, potato, printer, radiator, rug, safe, salt_shaker, scissors, scrub_brush, shower,
    shower_curtain, shower_head, soap_bar, soap_bottle, spatula, spoon, spray_bottle, stairs,
    statue, stool, suitcase, teddy_bear, tennis_racket, tissue_box, toaster, toilet_paper, tomato,
    toothbrush, towel, towel_holder, umbrella, vacuum_cleaner, vase, watering_can, window,
    wine_bottle, wine_glass"""

DOORS = "open? door/doorway, opening, archway, entrance"

#: What stands on the floor. "The dresser with the tv" carries it, but "the plant with the sofa"
#: only shares its room.
FURNITURE = frozenset({
    "bathtub", "bed", "cabinet", "chair", "coffee_table", "counter", "desk", "dresser",
    "floor_lamp", "fridge", "oven", "shelf", "side_table", "sink", "sofa", "table", "toilet",
    "tv_stand", "wardrobe", "washing_machine",
})  # fmt: skip
#: What things stand on.
SURFACES = FURNITURE - {"bathtub", "floor_lamp", "toilet"}

#: What a camera can judge.
LOOKS = """red, orange, yellow, green, blue, purple, violet, pink, brown, black, white, gray, grey,
    beige, cream, tan, gold, golden, silver, turquoise, teal, navy, maroon, dark, bright, pale,
    light red/green/blue/brown/gray/grey, colorful, colourful, wood, wooden, oak, metal, metallic,
    steel, stainless steel, glass, plastic, leather, fabric, velvet, wicker, marble, ceramic,
    upholstered, padded, striped, checkered, patterned, floral, plain, shiny, round, square, oval,
    rectangular, l shaped, tall, short, low, long, wide, narrow, modern, antique, old fashioned,
    leafy, double, single, folding, swivel, rocking"""
