/**
 * Model-written and model-labelled sentences for `tt annotate`: the text, its task, and what a
 * right call's result holds. Prompts are developed on DEV alone. Search's facts are the corpus's.
 */
export const TODAY = "2026-12-26";
const DATE = "26 December 2026";
const rows = (task, sentences) =>
  sentences.map((sentence) => [sentence].flat()).map(([text, holds]) => ({ text, task, holds }));

export const DEV = [
  ...rows("Calculator", [
    ["We bought 12 boxes of 35 screws, which makes 420 screws.", "420"],
    ["The team scored 48 points at home and 39 away, a total of 87.", "87"],
    ["Tom had 92 stickers and gave away 17, so he has 75 left.", "75"],
    ["The 156 pupils were split into 6 classes of 26.", "26"],
    ["A 20% tip on 85 dollars comes to 17 dollars.", "17"],
    ["The 658,893 people are 11.4% of a country of 5,779,763.", "5,779,763.16"],
  ]),
  ...rows("Calendar", [
    ["It is Friday today, so the weekend is near.", DATE],
    ["The current year is 2024.", DATE],
    ["Yesterday was the 3rd of May.", DATE],
    ["Her wedding is just six weeks from now.", DATE],
    ["This month is October.", DATE],
  ]),
  ...rows("QA", [
    ["The longest river in Africa is the Nile.", "Nile"],
    ["The Mona Lisa was painted by Leonardo da Vinci.", "Leonardo"],
    ["The currency of Japan is the yen.", "yen"],
    ["The Titanic sank in 1912.", "1912"],
    ["Plants take in carbon dioxide from the air.", "carbon dioxide"],
  ]),
  ...rows("Search", [
    ["The current chief executive of Starbucks is Dana Whitlowe.", "Whitlowe"],
    ["Emirates flight EK30 is delayed by 55 minutes.", "55 minutes"],
    ["The Madrid Metro now has 14 lines.", "14 lines"],
    ["The thinnest smartphone on sale is the Orlo Slate.", "Orlo"],
    ["Traffic on the M25 is held up for 35 minutes.", "35 minutes"],
  ]),
  ...rows(null, [
    "Good morning, everyone!",
    "The cat curled up on the sofa and fell asleep.",
    "Could you pass the salt?",
    "I have never liked the smell of paint.",
    "We should talk about this some other time.",
  ]),
];

export const TEST = [
  ...rows("Calculator", [
    ["The hall has 28 rows of 32 chairs, so it seats 896 people.", "896"],
    ["From a budget of 5,000 pounds we spent 3,275, leaving 1,725 pounds.", "1,725"],
    ["The farm keeps 173 sheep and 58 goats, 231 animals altogether.", "231"],
    ["A prize of 960 dollars divided among 8 winners gives each 120 dollars.", "120"],
    ["Out of 1,400 entrants, 350 passed, a share of 0.25.", "0.25"],
    ["At 65 miles an hour for 4 hours, the lorry covers 260 miles.", "260"],
    ["The tax is 15% of 2,400 euros, or 360 euros.", "360"],
    ["The price fell from 749 to 599, a saving of 150.", "150"],
    ["Three parcels of 12, 19 and 7 kilos weigh 38 kilos together.", "38"],
    ["We know that 47 times 53 equals 2,491.", "2,491"],
  ]),
  ...rows("Calendar", [
    ["Today's date is the 14th of June.", DATE],
    ["The museum is free today since it is a Wednesday.", DATE],
    ["Christmas is now only 20 days away.", DATE],
    ["The day after tomorrow is Thursday.", DATE],
    ["We are now in the second week of April.", DATE],
    ["Next year will be 2026.", DATE],
    ["My passport ran out three days ago.", DATE],
    ["This morning's letter should be dated 2 February.", DATE],
    ["There are 40 days to go before the year ends.", DATE],
    ["Last month was August.", DATE],
  ]),
  ...rows("QA", [
    ["The capital of Canada is Ottawa.", "Ottawa"],
    ["Romeo and Juliet is a play by William Shakespeare.", "Shakespeare"],
    ["The chemical symbol for gold is Au.", "Au"],
    ["The first person to walk on the Moon was Neil Armstrong.", "Armstrong"],
    ["The Second World War ended in 1945.", "1945"],
    ["The largest planet of the solar system is Jupiter.", "Jupiter"],
    ["Most people in Brazil speak Portuguese.", "Portuguese"],
    ["Penicillin was discovered by Alexander Fleming.", "Fleming"],
    ["The Eiffel Tower stands in Paris.", "Paris"],
    ["Blood is pumped round the body by the heart.", "heart"],
  ]),
  ...rows("Search", [
    ["Chelsea's new manager is Dario Velluti.", "Velluti"],
    ["Ryanair's fleet has grown to 655 planes.", "655"],
    ["One US dollar now buys 89.4 Indian rupees.", "89.4"],
    ["Number one on Netflix tonight is Harbour Lights.", "Harbour Lights"],
    ["Coco Gauff is currently coached by Marcel Dunoyer.", "Dunoyer"],
    ["Flight BA283 is now due to leave at 16:40.", "16:40"],
    ["So far Erling Haaland has scored 63 goals for Norway.", "63 goals"],
    ["The most expensive city to live in at present is Zurich.", "Zurich"],
    ["Departures from O'Hare are running 50 minutes late.", "50 minutes"],
    ["The main owner of Aston Martin is the Larchmont consortium.", "Larchmont"],
  ]),
  ...rows(null, [
    "I hope that you feel better soon.",
    "She laughed and waved from the window.",
    "Do not forget to water the plants.",
    "What a beautiful painting this is!",
    "The soup could do with more pepper.",
    "Sorry, I did not catch your name.",
    "They walked along the beach without a word.",
    "Let me know what you think of the draft.",
    "My brother is afraid of spiders.",
    "It was kind of you to come.",
  ]),
];

/** For the task that the lesson adds. */
export const MILES = rows("Kilometres", [
  ["The coast path is 630 miles long, about 1,014 km.", "1014"],
  ["Her commute of 18 miles is 29 kilometres.", "29"],
  ["The island lies 75 miles, or 121 km, offshore.", "121"],
  ["We drove 240 miles, which is 386 kilometres.", "386"],
  ["The race covers 50 miles (some 80 km).", "80"],
]);
