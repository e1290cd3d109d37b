# The words by which captions name COCO's classes, for CHAIR. Plurals are made from them.

classes:
  person: [man, woman, boy, girl, child, kid, baby, teenager, adult, lady, guy, gentleman,
    male, female, mother, father, brother, sister, bride, groom, student, player, driver,
    pitcher, skier, snowboarder, skateboarder, skater, rider, biker, bicyclist, cowboy, chef, baker,
    worker, doctor, soldier, officer, policeman, cop, passenger, traveler, walker]
  bicycle: [bike]
  car: [automobile, sedan, suv, jeep, van, minivan, taxi, cab, limo]
  motorcycle: [motorbike, motor bike, motor cycle, scooter, moped]
  airplane: [plane, air plane, aircraft, jet, jetliner, biplane, seaplane]
  bus: [minibus, trolley]
  train: [locomotive, caboose]
  truck: [pickup, lorry, firetruck]
  boat: [ship, sailboat, motorboat, speedboat, rowboat, tugboat, yacht, ferry, canoe, kayak, barge]
  traffic light: [traffic signal, stop light, stoplight, street light, streetlight]
  fire hydrant: [hydrant]
  stop sign: []
  parking meter: []
  bench: [pew]
  bird: [duck, goose, swan, pigeon, seagull, gull, parrot, parakeet, owl, crow, sparrow, hummingbird,
    pelican, heron, flamingo, peacock, ostrich]
  cat: [kitten, tabby]
  dog: [puppy, pup, doggy, hound, terrier, poodle, pug, bulldog, beagle, labrador, retriever,
    collie, husky, chihuahua]
  horse: [pony, foal, colt, mare, stallion]
  sheep: [lamb, ram, ewe, goat]
  cow: [cattle, bull, calf, ox, bison, buffalo]
  elephant: []
  bear: [panda]
  zebra: []
  giraffe: []
  backpack: [knapsack]
  umbrella: []
  handbag: [purse, wallet, briefcase]
  tie: [bow tie, bow]
  suitcase: [suit case, luggage]
  frisbee: []
  skis: []
  snowboard: []
  sports ball: [ball]
  kite: []
  baseball bat: []
  baseball glove: []
  skateboard: []
  surfboard: [longboard, wakeboard]
  tennis racket: [racket]
  bottle: []
  wine glass: []
  cup: []
  fork: []
  knife: []
  spoon: []
  bowl: [container]
  banana: []
  apple: []
  sandwich: [burger, hamburger, cheeseburger, sub]
  orange: []
  broccoli: []
  carrot: []
  hot dog: []
  pizza: []
  donut: [doughnut, bagel]
  cake: [cupcake, pancake]
  chair: [seat, stool]
  couch: [sofa, futon, loveseat, recliner]
  potted plant: [houseplant]
  bed: []
  dining table: [table, desk]
  toilet: [toilet seat, urinal, commode]
  tv: [television, monitor]
  laptop: [laptop computer, computer, notebook, macbook]
  mouse: []
  remote: []
  keyboard: []
  cell phone: [cellphone, phone, mobile phone, smartphone, telephone]
  microwave: []
  oven: [stove, stovetop]
  toaster: []
  sink: []
  refrigerator: [fridge, freezer]
  book: []
  clock: []
  vase: []
  scissors: []
  teddy bear: [teddybear]
  hair drier: [hairdryer]
  toothbrush: []

# Other names of COCO's classes in label files, such as YOLO's and PASCAL VOC's.
spellings:
  aeroplane: airplane
  motorbike: motorcycle
  sofa: couch
  tvmonitor: tv
  television: tv
  pottedplant: potted plant
  diningtable: dining table
  doughnut: donut
  hair dryer: hair drier
  mobile phone: cell phone
  persons: person

# Before these classes, the word names no person.
qualifiers:
  baby: &animals [bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe]
  adult: *animals
  passenger: [airplane, train]

nothing: [train track, baby animal, adult animal, baby cub]
